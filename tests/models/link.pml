// The two ends of a ShmLink (transport/shm/shm_link.cpp), with their FlowControl counters. The including file
// defines DEPTH, FRAMES and VERSIONS. models.sh defines the memory orders, which it reads from the C++ code.

// The atomic words that each end writes.
#define ready_word(end, slot) ((end) * (DEPTH + 2) + (slot))
#define released_word(end) ready_word(end, DEPTH)
#define asleep_word(end) ready_word(end, DEPTH + 1)
#define writer_of(word) ((word) / (DEPTH + 2))
#define WORDS (2 * (DEPTH + 2))

#include "memory.pml"

// A slot's header and payload. Its value is the frame's number, and `freed_in` is the credit that it carries.
Plain slots[2 * DEPTH];
byte freed_in[2 * DEPTH];
#define slot_of(end, frame) ((end) * DEPTH + (frame) % DEPTH)

#define FLOW_CONTROL byte sent, freed, received, released, loaded; bool traffic
#define has_credit (sent - freed < DEPTH)

inline update_freed(count) {
  assert(count <= sent);
  traffic = traffic || count > freed;
  raise(freed, count)
}

inline put() {
  d_step {
    touch(slots[slot_of(me, sent)]);
    slots[slot_of(me, sent)].value = sent;
    freed_in[slot_of(me, sent)] = released
  };
  store(ready_word(me, sent % DEPTH), sent + 1, STORE_READY);
  sent++
}

inline take_frame() {
  load(loaded, ready_word(other, received % DEPTH), LOAD_READY);
  d_step {
    if
    :: loaded == received + 1 ->
       touch(slots[slot_of(other, received)]);
       assert(slots[slot_of(other, received)].value == received && received - released < DEPTH);
       update_freed(freed_in[slot_of(other, received)]);
       received++;
       traffic = true
    :: else
    fi;
    loaded = 0
  }
}

// The receiver may read the payload in place at any time until it releases the slot.
inline release_slot() {
  d_step {
    touch(slots[slot_of(other, released)]);
    assert(slots[slot_of(other, released)].value == released);
    released++
  };
  store(released_word(me), released, STORE_RELEASED)
}

inline take_credit() {
  load(loaded, released_word(other), LOAD_RELEASED);
  d_step {
    update_freed(loaded);
    loaded = 0
  }
}
