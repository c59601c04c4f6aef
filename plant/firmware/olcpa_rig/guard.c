#include "guard.h"

#include <math.h>

// Below this speed the brake eases off. A harder one would ring, because the velocity is 5 ms old.
#define FULL_BRAKE_M_PER_S 0.2f
// Plan to brake at this share of full strength. The rest is for the pull of a swinging pole.
#define BRAKING_MARGIN 0.8f
// The velocity's age, and a step each to decide and to act.
#define REACTION_S 0.006f
// The eased brake alone would let a swinging pole drag the cart on to the switch.
#define PUSH_BACK_PER_S 40.0f

float olcpa_brake(const olcpa_settings *s, float velocity_m_per_s) {
  if (velocity_m_per_s == 0.0f) return 0.0f;
  float share = olcpa_min(fabsf(velocity_m_per_s) * (1.0f / FULL_BRAKE_M_PER_S), 1.0f);
  float effort = s->dead_band + share * (s->max_command - s->dead_band);
  return velocity_m_per_s > 0.0f ? -effort : effort;
}

bool olcpa_guard(const olcpa_settings *s, const olcpa_motion *m, bool may_push, float *command) {
  float velocity = m->velocity_m_per_s;
  float stop_s = (fabsf(velocity) + FULL_BRAKE_M_PER_S) * s->braking_s2_per_m * (0.5f / BRAKING_MARGIN);
  float stop_m = m->position_m + velocity * (stop_s + REACTION_S);
  if (fabsf(stop_m) < s->travel_m) return false;
  float outward = stop_m > 0.0f ? 1.0f : -1.0f;
  float beyond_m = outward * m->position_m - s->travel_m;
  float return_m_per_s = may_push && beyond_m > 0.0f ? beyond_m * PUSH_BACK_PER_S : 0.0f;
  float error = outward * velocity + olcpa_min(return_m_per_s, FULL_BRAKE_M_PER_S);
  // Beyond the end a command may still bring the cart back.
  *command = outward * olcpa_min(outward * *command, olcpa_min(olcpa_brake(s, error), 0.0f));
  return true;
}
