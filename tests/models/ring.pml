// Frames go both ways round the rings, and credit comes back both with frames and apart from them. Every frame
// must arrive once and in order, and no slot may be touched by both ends without an order between them.

#define DEPTH 2
#define FRAMES 3
#define VERSIONS (FRAMES + 1)

#include "link.pml"

active [2] proctype End() {
  bit me = _pid;
  LEDGER;
  do
  :: atomic { sent < FRAMES && has_credit -> put() }
  :: atomic { received < FRAMES -> take_frame(); traffic = false }
  :: atomic { released < received -> release_slot() }
  :: atomic { !has_credit -> take_credit(); traffic = false }
  :: sent == FRAMES && released == FRAMES -> break
  od
}
