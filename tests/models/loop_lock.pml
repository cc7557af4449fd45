// A model of ending a reservation of the event loop's lock (actors/runtime/loop_lock.cpp). The owner enters and
// leaves twice, and another thread contests. Only one may hold the lock at a time, and a contest must not be
// lost: the reservation ends, whether or not the owner comes back.
//
// The word changes only by read-modify-writes. The owner's stores to its flag have no fence, so they may wait in
// a store buffer while it loads the word. The other thread's heavy fence empties that buffer.

bool reserved = true, contested;
bool inside;
// The owner's store buffer.
chan buffered = [4] of { bit };
byte holders, finished;

inline drain() {
  do
  :: nempty(buffered) -> buffered ? inside
  :: empty(buffered) -> break
  od
}

inline end_reservation() { atomic { got = reserved; reserved = false; contested = false } }

inline hold() {
  holders++;
  assert(holders == 1);
  holders--
}

active proctype Owner() {
  bool got;
  byte round;
  do
  :: round < 2 && reserved && !contested ->
     round++;
     buffered ! 1;
     if
     :: reserved && !contested ->
        hold();
        buffered ! 0;
#ifndef NO_CHECK_ON_LEAVING
        if
        :: reserved && !contested
        :: else -> atomic { drain(); end_reservation() }
        fi
#endif
     :: else ->
        atomic { drain(); end_reservation() };
        if
        :: got -> hold()
        :: else
        fi;
        buffered ! 0
     fi
  :: else -> break
  od;
  finished++
}

active proctype Contester() {
  bool got;
  contested = true;
#ifndef NO_HEAVY_FENCE
  atomic { drain() };
#endif
  if
  :: !inside -> end_reservation()
  :: else
  fi;
  if
  :: got -> hold()
  :: else
  fi;
  finished++
}

active proctype Memory() {
  do
  :: atomic { nempty(buffered) -> buffered ? inside }
  :: finished == 2 -> break
  od;
  assert(!reserved)
}
