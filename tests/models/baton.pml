// A model of how threads take turns to run the event loop (actors/runtime/driver.cpp). The right to run the
// loop passes between them like a baton. There are two callers, each waiting for its own call, and the
// progress thread. Only one thread may hold the loop at a time, and every wait must end without the help of a
// timeout. A caller may become idle at any point where the code checks for that. Only an idle caller may depend
// on the progress thread.
//
// The bits of the lock, and a call's flags, change only by read-modify-writes, which all threads see in one
// order. So no reordering is modelled.

#define CALLERS 2
#define progress_thread CALLERS

bool held, wanted, watched;
byte holders;
bool mutex;
// The threads that sleep on their condition variables, and the callers that are idle, one bit for each.
byte sleepers, idle;

// The stages of a call: its last frame has arrived, and the loop has finished it.
bool arrived[CALLERS], finished[CALLERS], has_sleeper[CALLERS];
bool woken, stopping;
byte returned;

#define has_work(call) (arrived[call] && !finished[call])

inline lock() { atomic { !mutex -> mutex = true } }

inline try_acquire() {
  d_step {
    got = !held;
    held = true;
    holders = holders + got;
    assert(holders == 1)
  }
}

inline request(flag) { d_step { got = !held; flag = true } }

inline await_handover() {
  d_step { sleepers = sleepers | 1 << _pid; mutex = false };
  (sleepers & 1 << _pid) == 0;
  lock()
}

inline notify(threads) {
#ifdef NOTIFY_WITHOUT_MUTEX
  sleepers = sleepers & ~(threads)
#else
  atomic { !mutex -> sleepers = sleepers & ~(threads) }
#endif
}

inline release_loop() {
  d_step { got = wanted || watched; held = false; wanted = false; watched = false; holders-- };
  if
  :: got -> notify(~idle)
  :: else
  fi
}

inline finish(call) {
#ifdef FINISH_IN_TWO_STEPS
  got = has_sleeper[call]; finished[call] = true;
#else
  d_step { got = has_sleeper[call]; finished[call] = true };
#endif
  if
  :: got -> notify(1 << call)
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
  :: got -> goto drive
  :: else
  fi;
wait_for_loop:
  lock();
  has_sleeper[_pid] = true;
  do
  :: finished[_pid] -> mutex = false; goto done
  :: else ->
     if
     :: idle = idle | 1 << _pid
     :: (idle & 1 << _pid) == 0 ->
        try_acquire();
        if
        :: got -> mutex = false; goto drive
        :: else
        fi;
        request(wanted);
        if
        :: got -> goto retry
        :: else
        fi;
#ifndef NO_WAKING_OF_THE_HOLDER
        woken = true
#endif
     fi;
     await_handover();
retry:
     skip
  od;
drive:
  do
  :: finished[_pid] -> break
  :: !finished[_pid] && wanted -> release_loop(); idle = idle | 1 << _pid; goto wait_for_loop
  :: !finished[_pid] -> turn()
  od;
  release_loop();
done:
  atomic { idle = idle & ~(1 << _pid); returned++ }
}

// The progress thread, in its parked state. It may take any time to act, unless a caller is idle.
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
        request(watched);
        if
        :: !got -> await_handover()
        :: else
        fi;
        mutex = false
     fi
  :: returned < CALLERS && idle == 0 -> returned == CALLERS || idle != 0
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
