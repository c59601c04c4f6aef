#include "settings.h"

#define SWITCH_MARGIN_UM 10000L
// A brake that stopped the cart quicker than this would ring, because the velocity is 5 ms old.
#define EASING_S 0.016f
#define MIN_EASING_M_PER_S 0.2f

void olcpa_settings_init(olcpa_settings *settings, const olcpa_board *board) {
  settings->parameters[OLCPA_PARAMETER_MAX_COMMAND_PERMILLE] = 1000;
  settings->parameters[OLCPA_PARAMETER_LOW_POWER_PERMILLE] = board->low_power_permille;
  olcpa_settings_derive(settings, board);
}

static bool is_valid(uint8_t key, int32_t value) {
  switch (key) {
    case OLCPA_PARAMETER_MOTOR_SIGN:
    case OLCPA_PARAMETER_POSITION_SIGN:
    case OLCPA_PARAMETER_ANGLE_SIGN:
      return value == 1 || value == -1;
    case OLCPA_PARAMETER_TRAVEL_UM:
      return value >= 10000 && value <= 10000000;
    case OLCPA_PARAMETER_BRAKING_MM_PER_S2:
      return value >= 100 && value <= 200000;
    case OLCPA_PARAMETER_DEAD_BAND_PERMILLE:
      return value >= 0 && value <= 500;
    case OLCPA_PARAMETER_MAX_COMMAND_PERMILLE:
      return value >= 50 && value <= 1000;
    default:
      return false;
  }
}

void olcpa_settings_set(olcpa_settings *settings, uint8_t key, int32_t value) {
  if (is_valid(key, value) || (key == OLCPA_PARAMETER_MOTOR_SIGN && value == 0)) {
    settings->parameters[key] = value;
  }
}

void olcpa_settings_derive(olcpa_settings *s, const olcpa_board *board) {
  int32_t *p = s->parameters;
  int32_t most_travel_um = p[OLCPA_PARAMETER_SPAN_UM] / 2 - SWITCH_MARGIN_UM;
  if (p[OLCPA_PARAMETER_SPAN_UM] && p[OLCPA_PARAMETER_TRAVEL_UM] > most_travel_um) {
    p[OLCPA_PARAMETER_TRAVEL_UM] = most_travel_um;
  }
  s->complete = true;
  for (uint8_t key = 1; key <= OLCPA_PARAMETER_BRAKING_MM_PER_S2; key++) s->complete &= p[key] != 0;
  s->motor_sign = p[OLCPA_PARAMETER_MOTOR_SIGN] < 0 ? -1 : 1;
  s->position_sign = p[OLCPA_PARAMETER_POSITION_SIGN] < 0 ? -1 : 1;
  s->angle_sign = p[OLCPA_PARAMETER_ANGLE_SIGN] < 0 ? -1 : 1;
  s->metres_per_count = board->metres_per_count * s->position_sign;
  s->turns_per_count = 1.0f / board->pole_counts_per_turn;
  s->travel_m = p[OLCPA_PARAMETER_TRAVEL_UM] * 1e-6f;
  s->max_command = p[OLCPA_PARAMETER_MAX_COMMAND_PERMILLE] / 1000.0f;
  s->low_power = olcpa_min(board->low_power_permille * 1e-3f, s->max_command);
  // A cap within the dead band leaves a feeble brake, and so a guard that lets the cart hardly move.
  s->dead_band = olcpa_min(p[OLCPA_PARAMETER_DEAD_BAND_PERMILLE] * 1e-3f, s->max_command - 0.01f);
  float strength_m_per_s2 = s->complete ? p[OLCPA_PARAMETER_BRAKING_MM_PER_S2] * 1e-3f : 1.0f;
  s->braking_s2_per_m = 1.0f / (strength_m_per_s2 * (s->max_command - s->dead_band));
  s->easing_s_per_m = olcpa_min(s->braking_s2_per_m * (1.0f / EASING_S), 1.0f / MIN_EASING_M_PER_S);
  s->easing_m_per_s = 1.0f / s->easing_s_per_m;
}
