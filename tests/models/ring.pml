// A model of a shared-memory link's two rings. Frames travel in both directions, and credit returns both with
// frames and separately. Every frame must arrive once and in order, and the two ends must never race on a
// slot.

#define DEPTH 2
#define FRAMES 3
#define VERSIONS (FRAMES + 1)

#include "link.pml"

active [2] proctype End() {
  bit me = _pid;
  FLOW_CONTROL;
  do
  :: atomic { sent < FRAMES && has_credit -> put() }
  :: atomic { received < FRAMES -> take_frame(); traffic = false }
  :: atomic { released < received -> release_slot() }
  :: atomic { !has_credit -> take_credit(); traffic = false }
  :: sent == FRAMES && released == FRAMES -> break
  od
}
