// Decodes both encoders from their four lines. It is inline, for an interrupt handler.
#pragma once

#include "protocol.h"

typedef struct {
  uint16_t cart_count, pole_count;
  uint8_t levels;   // From bit 0: cart A, cart B, pole A, pole B.
  uint8_t skipped;  // The fault of each encoder whose two lines have changed at once.
} olcpa_quadrature;

static inline void olcpa_quadrature_update(olcpa_quadrature *q, uint8_t levels) {
  uint8_t changed = q->levels ^ levels;
  // Going forwards A leads, so B is now what A was.
  uint8_t backwards = q->levels ^ (levels >> 1);
  q->levels = levels;
  if ((changed & 0x03) == 0x03) {
    q->skipped |= OLCPA_FAULT_CART_ENCODER;
  } else if (changed & 0x03) {
    q->cart_count += backwards & 0x01 ? -1 : 1;
  }
  if ((changed & 0x0C) == 0x0C) {
    q->skipped |= OLCPA_FAULT_POLE_ENCODER;
  } else if (changed & 0x0C) {
    q->pole_count += backwards & 0x04 ? -1 : 1;
  }
}
