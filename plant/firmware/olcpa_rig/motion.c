#include "motion.h"

static int16_t since(uint16_t now, uint16_t then) { return (int16_t)(uint16_t)(now - then); }

void olcpa_motion_step(olcpa_motion *m, const olcpa_settings *settings, const olcpa_inputs *inputs) {
  uint16_t count = inputs->cart_count;
  m->cart_count += (uint32_t)since(count, (uint16_t)m->cart_count);
  m->pole_step = since(inputs->pole_count, (uint16_t)m->pole_count);
  m->pole_count += (uint32_t)m->pole_step;

  uint16_t middle = m->history[m->next ^ OLCPA_VELOCITY_STEPS];
  m->earlier_counts = since(middle, m->history[m->next]);
  m->history[m->next] = count;
  m->next = (m->next + 1) % (2 * OLCPA_VELOCITY_STEPS);
  m->velocity_m_per_s = olcpa_velocity_of(since(count, middle), settings);
  m->position_m = (int32_t)(m->cart_count - m->origin) * settings->metres_per_count;

  int16_t strayed = since(count, m->still_at);
  if (strayed > 1 || strayed < -1) {
    m->still_at = count;
    m->still_ms = 0;
  } else if (m->still_ms < UINT8_MAX) {
    m->still_ms++;
  }

  // A switch changes after two readings that agree, so that a spike from the motor is not a press.
  uint16_t read = (inputs->left_pressed ? OLCPA_STATUS_LEFT_SWITCH : 0) |
                  (inputs->right_pressed ? OLCPA_STATUS_RIGHT_SWITCH : 0);
  m->switches = (read & m->last_read) | (m->switches & (read | m->last_read));
  m->last_read = read;
}
