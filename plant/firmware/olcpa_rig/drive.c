#include "drive.h"

#include <math.h>
#include <string.h>

#include "guard.h"

#define SHORT_MOVE_M 0.04f
#define SHORT_MOVE_MS 1000
#define PUSHING_MS 30
// The cart is at rest when it has been this slow for this long.
#define REST_M_PER_S 0.02f
#define REST_MS 50
// A springy belt can keep the brake ringing. So after twice the time that it should need, it fades out.
#define MAX_BRAKING_MS 5000.0f
#define LEAST_BRAKING_MS 200
#define FADING_MS 300
// After that only a faster cart is braked, or the guard would keep one that is at rest buzzing on its belt.
#define HARMLESS_M_PER_S 0.06f
// This much beyond the dead band must move a cart.
#define STRONG_COMMAND 0.2f
// If the uploaded braking is far too low, this bounds how far a blind brake throws the cart back.
#define MAX_BLIND_MS 50.0f
// The bridge stays on for this long after it was last needed, so that the shorted motor slows the cart.
#define SHORTED_MS 1000

// After these the encoder says nothing sure of the cart, so no brake may follow it.
#define LOST_CART (OLCPA_FAULT_NO_MOTION | OLCPA_FAULT_CART_ENCODER)
#define LOST_FEEDBACK (LOST_CART | OLCPA_FAULT_WRONG_WAY)

void olcpa_drive_init(olcpa_drive *d, const olcpa_board *board) {
  d->board = board;
  olcpa_settings_init(&d->settings, board);
}

static void forget_home(olcpa_drive *d) {
  d->homed = false;
  d->settings.parameters[OLCPA_PARAMETER_SPAN_UM] = 0;
}

void olcpa_drive_reconfigure(olcpa_drive *d) {
  olcpa_settings *s = &d->settings;
  int8_t motor_sign = s->motor_sign, position_sign = s->position_sign;
  olcpa_settings_derive(s, d->board);
  if (!s->complete || s->motor_sign != motor_sign || s->position_sign != position_sign) {
    forget_home(d);
    d->signs_proved = false;
    d->motion.position_m *= s->position_sign * position_sign;
  }
}

void olcpa_drive_arm(olcpa_drive *d) {
  d->armed = true;
  d->faults = 0;
  d->requested = d->pushing = 0.0f;
  d->move_from_m = d->motion.position_m;
  d->move_ms = d->stopping_ms = 0;
  memset(&d->monitor, 0, sizeof d->monitor);
  d->homing.stage = OLCPA_WAIT;
}

// One pulse against the last velocity that could be trusted, as long as it takes to cancel it.
static void brake_blind(olcpa_drive *d) {
  const olcpa_settings *s = &d->settings;
  float velocity = olcpa_velocity_of(d->motion.earlier_counts, s);
  d->blind_ms = (uint8_t)olcpa_min(fabsf(velocity) * s->braking_s2_per_m / OLCPA_STEP_S, MAX_BLIND_MS);
  d->blind_command = velocity > 0.0f ? -s->max_command : s->max_command;
}

static void begin_stopping(olcpa_drive *d) {
  float needed_ms = fabsf(d->motion.velocity_m_per_s) * d->settings.braking_s2_per_m * (1.0f / OLCPA_STEP_S);
  d->stopping_ms = (uint16_t)olcpa_min(2.0f * needed_ms, MAX_BRAKING_MS) + LEAST_BRAKING_MS + FADING_MS;
  d->slow_ms = 0;
}

void olcpa_drive_disarm(olcpa_drive *d, uint16_t faults) {
  if ((faults & LOST_CART) && d->signs_proved && !d->blind_ms && !olcpa_drive_is_idle(d)) brake_blind(d);
  if (d->armed) begin_stopping(d);
  if (faults & LOST_FEEDBACK) d->signs_proved = false;
  if (faults & ~(OLCPA_FAULT_WATCHDOG | OLCPA_FAULT_POLE_ENCODER)) forget_home(d);
  d->armed = false;
  d->faults |= faults;
}

static uint16_t find_faults(olcpa_drive *d) {
  const olcpa_settings *s = &d->settings;
  const olcpa_motion *m = &d->motion;
  if (olcpa_drive_is_idle(d) && d->applied == 0.0f) return 0;
  // The brake cannot wait for the verdict on the encoder. If that counts again, the brake is called off.
  if (d->signs_proved && !olcpa_drive_is_idle(d) && olcpa_has_stopped_dead(s, m)) brake_blind(d);
  if (d->signs_proved && m->still_ms == 0) d->blind_ms = 0;
  uint16_t faults = 0;
  float strong = d->homed ? olcpa_min(s->dead_band + STRONG_COMMAND, s->max_command) : s->low_power;
  if (olcpa_is_stalled(&d->monitor, s, m, d->applied, strong)) faults |= OLCPA_FAULT_NO_MOTION;
  if (d->signs_proved && olcpa_goes_wrong_way(&d->monitor, s, m, d->applied)) faults |= OLCPA_FAULT_WRONG_WAY;
  bool homing = s->complete && !d->homed && d->homing.stage != OLCPA_WAIT;
  if (m->switches && d->armed && !homing) faults |= OLCPA_FAULT_LIMIT_SWITCH;
  return faults;
}

// The signs are unknown, so the answer to speed is to cut whichever command brought it about.
static float move_briefly(olcpa_drive *d) {
  const olcpa_motion *m = &d->motion;
  if (++d->move_ms > SHORT_MOVE_MS || fabsf(m->position_m - d->move_from_m) > SHORT_MOVE_M) {
    olcpa_drive_disarm(d, 0);
    return 0.0f;
  }
  if (fabsf(m->velocity_m_per_s) <= OLCPA_CREEP_M_PER_S) {
    // The velocity lags, so a command that has only just been reversed is not the cause of it.
    d->pushing += (d->requested - d->pushing) * (1.0f / PUSHING_MS);
    return d->requested;
  }
  if (d->requested * d->pushing < 0.0f) return d->requested;
  d->guarded = true;
  return 0.0f;
}

static float home(olcpa_drive *d) {
  olcpa_settings *s = &d->settings;
  olcpa_homing *h = &d->homing;
  if (h->stage == OLCPA_WAIT) {
    // Low power is no match for a spinning pole.
    if (d->motion.pole_wild_ms) return d->signs_proved ? olcpa_brake(s, d->motion.velocity_m_per_s) : 0.0f;
    olcpa_homing_start(h, &d->motion);
    d->move_from_m = d->motion.position_m;
  }
  float command;
  uint16_t faults = olcpa_homing_step(h, s, &d->motion, &command);
  if (faults) {
    olcpa_drive_disarm(d, faults);
    return 0.0f;
  }
  // With a wrong sign, the cart could not have gone this far the way that it was sent.
  if (h->stage != OLCPA_BACK_OFF && (d->motion.position_m - d->move_from_m) * h->direction > SHORT_MOVE_M) {
    d->signs_proved = true;
  }
  if (h->stage != OLCPA_DONE) return command;
  d->motion.origin += (uint32_t)lroundf(h->centre_m / s->metres_per_count);
  d->motion.position_m -= h->centre_m;
  s->parameters[OLCPA_PARAMETER_SPAN_UM] = (int32_t)olcpa_min((h->touched_m - h->left_m) * 1e6f, 2e9f);
  olcpa_settings_derive(s, d->board);
  d->homed = true;
  d->requested = 0.0f;
  return 0.0f;
}

static float come_to_rest(olcpa_drive *d) {
  const olcpa_motion *m = &d->motion;
  if (d->stopping_ms) {
    d->slow_ms = fabsf(m->velocity_m_per_s) < REST_M_PER_S ? d->slow_ms + 1 : 0;
    d->stopping_ms = d->slow_ms < REST_MS ? d->stopping_ms - 1 : 0;
  }
  if (!d->signs_proved) return 0.0f;
  float brake = olcpa_brake(&d->settings, m->velocity_m_per_s);
  // It resists going further on to a pressed switch, and lets a hand take the cart off.
  if (m->switches == (brake > 0.0f ? OLCPA_STATUS_LEFT_SWITCH : OLCPA_STATUS_RIGHT_SWITCH)) return brake;
  return olcpa_clamp(brake, d->stopping_ms * (1.0f / FADING_MS));
}

static float decide(olcpa_drive *d) {
  if (d->blind_ms) {
    d->blind_ms--;
    return d->blind_command;
  }
  if (d->armed && !d->homed) return d->settings.complete ? home(d) : move_briefly(d);
  float command = d->armed ? d->requested : come_to_rest(d);
  if (olcpa_drive_is_idle(d) && fabsf(d->motion.velocity_m_per_s) < HARMLESS_M_PER_S) return 0.0f;
  bool guarding = d->homed && olcpa_guard(&d->settings, &d->motion, d->armed, &command);
  // A cart that leans on the guard stays put under a strong command, but it keeps setting the guard off.
  if (guarding && !d->guarding) d->monitor.strain_s = 0.0f;
  d->guarding = guarding;
  d->guarded |= guarding;
  return command;
}

olcpa_output olcpa_drive_step(olcpa_drive *d, const olcpa_inputs *inputs) {
  olcpa_motion_step(&d->motion, &d->settings, inputs);
  uint16_t faults = inputs->skipped | find_faults(d);
  if (faults) olcpa_drive_disarm(d, faults);
  d->applied = decide(d);
  if (d->armed || d->applied != 0.0f) {
    d->enabled_ms = SHORTED_MS;
  } else if (d->enabled_ms) {
    d->enabled_ms--;
  }
  int16_t pwm = (int16_t)(d->applied * OLCPA_FULL_COMMAND);
  return (olcpa_output){(int16_t)(pwm * d->settings.motor_sign), d->enabled_ms != 0};
}
