// Decides, once a millisecond, what reaches the motor. It knows nothing of messages.
//
//   not configured   each arming allows one short move at low power
//   not homed        armed, the rig homes by itself at low power
//   homed            commands are obeyed, up to the cap and within the end guard
//
// Disarmed, it never starts a motion. It brakes the cart to rest if homing has proved the signs.
#pragma once

#include "homing.h"
#include "monitor.h"

typedef struct {
  int16_t pwm;   // Up to OLCPA_FULL_COMMAND either way, with the motor's sign applied.
  bool enabled;  // With a PWM of 0, an enabled bridge shorts the motor and a disabled one lets it coast.
} olcpa_output;

typedef struct {
  const olcpa_board *board;
  olcpa_settings settings;
  olcpa_motion motion;
  olcpa_homing homing;
  olcpa_monitor monitor;
  bool armed, homed;
  bool signs_proved;
  bool guarding;
  bool guarded;  // Set when the command is overridden, and cleared by whoever reports it.
  uint16_t faults;
  float requested, applied;
  float move_from_m;
  float pushing;  // In a short move, the mean of the latest commands while the cart was slow.
  uint16_t move_ms;
  uint16_t stopping_ms;  // How much longer it may brake to rest.
  uint8_t slow_ms;       // For how long the cart has been all but at rest.
  uint8_t blind_ms;      // How much longer it brakes without the encoder.
  float blind_command;
  uint16_t enabled_ms;
} olcpa_drive;

// `drive` must be all zeros.
void olcpa_drive_init(olcpa_drive *drive, const olcpa_board *board);
void olcpa_drive_arm(olcpa_drive *drive);
// Latches `faults`, which may be none.
void olcpa_drive_disarm(olcpa_drive *drive, uint16_t faults);
// Call after changing parameters, which is safe only while the drive is idle.
void olcpa_drive_reconfigure(olcpa_drive *drive);
olcpa_output olcpa_drive_step(olcpa_drive *drive, const olcpa_inputs *inputs);

static inline bool olcpa_drive_is_idle(const olcpa_drive *drive) {
  return !drive->armed && !drive->stopping_ms && !drive->blind_ms;
}

static inline float olcpa_drive_cap(const olcpa_drive *drive) {
  return drive->homed ? drive->settings.max_command : drive->settings.low_power;
}
