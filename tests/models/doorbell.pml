// A model of sleeping and waking: Loop::sleep_until, and ShmLink's arm, disarm and flush. The sender sleeps
// when it has no credit, and at the end until its last frame, an urgent one, is released. The receiver sleeps
// when it has no frame. A lost wake-up would leave one of them asleep for ever, which spin reports as an
// invalid end state. ShmLink's suspend_polling takes the same steps as a sleep.

#define DEPTH 2
#define FRAMES 3
#define VERSIONS (4 * FRAMES + 4)

#include "link.pml"

#define starved (!has_credit || (sent == FRAMES && freed < sent))

// Each end's doorbell, an eventfd. Everything before a write to it happens before everything after the read.
bool rung[2];
byte rung_at[2];

// The last frame is the urgent one.
#define may_owe_wakeup \
  ((received - released_at_fence >= DEPTH || received == FRAMES) && released != released_at_fence)

// Only a flush with a fence is modelled. One without can add a wake-up, but nothing may depend on that.
inline flush() {
  released_at_fence = released;
  fence(FLUSH_FENCE);
  load(loaded, asleep_word(other), relaxed);
  d_step {
    if
    :: loaded != 0 && loaded != last_sleep_rung && (has_put || loaded % 2 == 1) ->
       last_sleep_rung = loaded;
       rung[other] = true;
       rung_at[other] = now[me]
    :: else
    fi;
    has_put = false;
    loaded = 0
  }
}

inline poll() {
  if
  :: me == 1 -> take_frame(); unflushed = traffic
  :: me == 0 && starved -> take_credit()
  :: else
  fi
}

inline wait_for_doorbell() {
  d_step {
    rung[me] -> raise(ordered[me], rung_at[me]);
    rung[me] = false;
    rung_at[me] = 0;
    catch_up();
    skip
  }
}

inline sleep() {
#ifndef SAME_NUMBER_FOR_EACH_SLEEP
  sleeps++;
#endif
#ifdef NO_WAKING_FOR_CREDIT
  store(asleep_word(me), 2 + sleeps * 2, relaxed);
#else
  store(asleep_word(me), 2 + sleeps * 2 + starved, relaxed);
#endif
  fence(ARM_FENCE);
#ifndef NO_POLL_BEFORE_SLEEP
  poll();
#endif
  if
  :: !traffic -> wait_for_doorbell()
  :: else
  fi;
  store(asleep_word(me), 0, relaxed)
}

active [2] proctype End() {
  bit me = _pid;
  FLOW_CONTROL;
  byte sleeps, last_sleep_rung, released_at_fence;
  bool has_put, unflushed;
  do
  :: atomic { me == 0 && sent < FRAMES && has_credit -> put(); has_put = true; unflushed = true }
  :: atomic { released < received -> release_slot(); unflushed = true }
  :: unflushed && (has_put || may_owe_wakeup) -> flush(); unflushed = false
  :: atomic { unflushed && !has_put && !may_owe_wakeup -> unflushed = false }
  :: !unflushed && (me == 0 -> starved : released == received && received < FRAMES) ->
     poll();
     if
     :: !traffic -> sleep()
     :: else
     fi;
     traffic = false
  :: !unflushed && (freed == FRAMES || released == FRAMES) -> break
  od
}
