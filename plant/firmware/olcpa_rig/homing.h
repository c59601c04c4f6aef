// Homing: creep to the left switch, then to the right one, then to midway between them.
#pragma once

#include "motion.h"

// The top speed until the rig is homed. A cart this slow stops within a switch's overtravel.
#define OLCPA_CREEP_M_PER_S 0.15f

typedef enum {
  OLCPA_WAIT,
  OLCPA_SEEK_LEFT,
  OLCPA_SEEK_RIGHT,
  OLCPA_CENTRE,
  OLCPA_BACK_OFF,  // From the wrong switch.
  OLCPA_DONE,
} olcpa_homing_stage;

typedef struct {
  olcpa_homing_stage stage;
  float direction;
  float steady_command;  // What it takes to hold the speed, as learned on the way.
  float furthest_m, left_m, touched_m, centre_m;
  uint16_t leaving;  // The switch that was touched last, while it may still be pressed or bouncing.
} olcpa_homing;

void olcpa_homing_start(olcpa_homing *homing, const olcpa_motion *motion);
// Sets `command`, and returns any fault. At OLCPA_DONE, the switches were at `left_m` and `touched_m`.
uint16_t olcpa_homing_step(olcpa_homing *homing, const olcpa_settings *settings, const olcpa_motion *motion,
                           float *command);
