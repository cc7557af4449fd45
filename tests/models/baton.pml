// Who runs the loop (actors/runtime/driver.cpp): two callers, each waiting for a call of its own, and the progress thread.
// Only one may hold the loop at a time. Every wait must end, and with no help from a timeout.
//
// The baton changes only by read-modify-writes, which every thread sees in one order. The one store that can be
// overtaken is that of a call's `finished` flag, by the load of the baton in `call_finished`.

#define CALLERS 2
#define progress_thread CALLERS
#define seq_cst 3
#define release 2
#define relaxed 0

bool held, wanted;
byte holders;
bool mutex;
// Who waits on `handover_`, a bit for each thread.
byte sleepers;

// A call's last frame has come; the loop has run its handler; other threads can see its flag.
bool arrived[CALLERS], handled[CALLERS], finished[CALLERS];
bool woken, stopping;
byte returned;

#define has_work(call) (arrived[call] && !handled[call])

inline lock() { atomic { !mutex -> mutex = true } }

inline try_hold() {
  d_step {
    got = !held;
    held = true;
    holders = holders + got;
    assert(holders == 1)
  }
}

inline want() { d_step { got = !held; wanted = true } }

inline await_handover() {
  d_step { sleepers = sleepers | 1 << _pid; mutex = false };
  (sleepers & 1 << _pid) == 0;
  lock()
}

inline announce() {
#ifdef ANNOUNCE_WITHOUT_MUTEX
  sleepers = 0
#else
  atomic { !mutex -> sleepers = 0 }
#endif
}

inline give_up_loop() {
  d_step { got = wanted; held = false; wanted = false; holders-- };
  if
  :: got -> announce()
  :: else
  fi
}

inline finish(call) {
  handled[call] = true;
  if
  :: finished[call] = true; got = wanted
  :: STORE_FINISHED != seq_cst -> got = wanted; finished[call] = true
  fi;
  if
  :: got -> announce()
  :: else
  fi
}

// One turn of the loop, which sleeps until there is something to do.
inline turn() {
  if
  :: has_work(0) -> finish(0)
  :: has_work(1) -> finish(1)
  :: atomic { woken -> woken = false }
  fi
}

active [CALLERS] proctype Caller() {
  bool got;
  try_hold();
  if
  :: !got ->
     lock();
     do
     :: try_hold();
        if
        :: got -> break
        :: else
        fi;
        want();
        if
        :: !got ->
#ifndef NO_WAKING_OF_THE_HOLDER
           woken = true;
#endif
           if
           :: !finished[_pid] -> await_handover()
           :: else
           fi;
           if
           :: finished[_pid] -> mutex = false; goto done
           :: else
           fi
        :: else
        fi
     od;
     mutex = false
  :: else
  fi;
  do
  :: finished[_pid] -> break
  :: else -> turn()
  od;
  give_up_loop();
done:
  returned++
}

// Parked. It may be slow to look, so no caller may count on it.
active proctype Progress() {
  bool got;
  do
  :: stopping -> break
  :: !stopping ->
     try_hold();
     if
     :: got ->
        do
        :: stopping || wanted -> break
        :: else -> turn()
        od;
        give_up_loop()
     :: else ->
        lock();
        want();
        if
        :: !got -> await_handover()
        :: else
        fi;
        mutex = false
     fi
  :: returned < CALLERS -> returned == CALLERS
  od
}

// The second call can finish only after the first has returned, as when the peers wait for what its caller does next.
active proctype World() {
  arrived[0] = true;
  returned == 1 -> arrived[1] = true;
  returned == CALLERS -> stopping = true;
  woken = true
}
