// A model of how threads take turns to run the event loop (actors/runtime/driver.cpp). The right to run the
// loop passes between them like a baton. There are two callers, each waiting for its own call, and the
// progress thread. Only one thread may hold the loop at a time, and every wait must end without the help of a
// timeout.
//
// The bits `held` and `wanted` change only by read-modify-writes, which all threads see in one order. So only
// one reordering is modelled: the store of a call's `finished` flag may be overtaken by the load of `wanted`
// in `Driver::call_finished`.

#define CALLERS 2
#define progress_thread CALLERS
#define seq_cst 3
#define release 2
#define relaxed 0

bool held, wanted;
byte holders;
bool mutex;
// The threads that wait on `handover_`, one bit for each.
byte sleepers;

// The three stages of a call: its last frame has arrived, the loop has run its handler, and other threads can
// see its `finished` flag.
bool arrived[CALLERS], handled[CALLERS], finished[CALLERS];
bool woken, stopping;
byte returned;

#define has_work(call) (arrived[call] && !handled[call])

inline lock() { atomic { !mutex -> mutex = true } }

inline try_acquire() {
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

inline notify_waiters() {
#ifdef NOTIFY_WITHOUT_MUTEX
  sleepers = 0
#else
  atomic { !mutex -> sleepers = 0 }
#endif
}

inline release_loop() {
  d_step { got = wanted; held = false; wanted = false; holders-- };
  if
  :: got -> notify_waiters()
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
  :: got -> notify_waiters()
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
  try_acquire();
  if
  :: !got ->
     lock();
     do
     :: try_acquire();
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
  release_loop();
done:
  returned++
}

// The progress thread, in its parked state. It may take any time to act, so no caller may depend on it.
active proctype Progress() {
  bool got;
  do
  :: stopping -> break
  :: !stopping ->
     try_acquire();
     if
     :: got ->
        do
        :: stopping || wanted -> break
        :: else -> turn()
        od;
        release_loop()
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

// The second call can finish only after the first has returned, as happens when the peers are waiting for the
// first caller's next step.
active proctype Environment() {
  arrived[0] = true;
  returned == 1 -> arrived[1] = true;
  returned == CALLERS -> stopping = true;
  woken = true
}
