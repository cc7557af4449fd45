// A model of C++'s memory orders, for two threads and for atomic words that each have one writer.
//
// A word keeps every value that it has ever had. A load may return any of them, unless coherence, an acquire
// or a pair of fences rules that value out. So stores and loads both appear to be reordered as far as the
// standard allows, except that no load sees a store that has not run yet. The including file defines WORDS,
// and VERSIONS, the number of values that a word can keep.

#define relaxed 0
#define acquire 1
#define release 2
#define seq_cst 3
#define other (1 - me)
#define raise(variable, minimum) variable = (variable < minimum -> minimum : variable)

typedef Word {
  byte value[VERSIONS];
  byte time[VERSIONS];
  bool releases[VERSIONS];
  byte newest;
  // The oldest version that its reader may still get.
  byte oldest
};

Word words[WORDS];

// Each thread's clock, which counts its own accesses. The arrays below hold times on the other thread's
// clock.
byte now[2];
// The other thread's accesses up to this time happen before this thread's next step.
byte ordered[2];
// The time of the other thread's last sequentially consistent fence, and of its last such fence that came
// before one of this thread's.
byte fenced[2];
byte seen_fence[2];

hidden byte each_word, version;

// Drops the versions that the thread can no longer get, so that equal states look equal.
inline catch_up() {
  for (each_word : 0 .. WORDS - 1) {
    do
    :: writer_of(each_word) == other && words[each_word].oldest < words[each_word].newest &&
       (words[each_word].time[words[each_word].oldest + 1] <= ordered[me] ||
        words[each_word].time[words[each_word].oldest + 1] <= seen_fence[me]) -> forget_oldest(each_word)
    :: else -> break
    od
  }
}

inline forget_oldest(word) {
  version = words[word].oldest;
  words[word].value[version] = 0;
  words[word].time[version] = 0;
  words[word].releases[version] = false;
  words[word].oldest++
}

inline store(word, new_value, order) {
  d_step {
    now[me]++;
    words[word].newest++;
    version = words[word].newest;
    words[word].value[version] = new_value;
    words[word].time[version] = now[me];
    words[word].releases[version] = (order & release) != 0
  }
}

inline load(result, word, order) {
  atomic {
    do
    :: d_step { words[word].oldest < words[word].newest -> forget_oldest(word) }
    :: break
    od;
    skip;
    d_step {
      version = words[word].oldest;
      result = words[word].value[version];
      if
      :: (order & acquire) && words[word].releases[version] ->
         raise(ordered[me], words[word].time[version]);
         catch_up()
      :: else
      fi;
      skip
    }
  }
}

// The code uses fences only to order a store before a load, which no fence weaker than seq_cst does.
inline fence(order) {
  d_step {
    if
    :: order == seq_cst ->
       fenced[other] = now[me];
       seen_fence[me] = fenced[me];
       catch_up()
    :: else
    fi;
    skip
  }
}

// Memory that is not atomic. An access that is not ordered after the other thread's last one is a data race.
typedef Plain {
  byte value;
  byte touched[2]
};

inline touch(plain) {
  assert(plain.touched[other] <= ordered[me]);
  now[me]++;
  plain.touched[other] = 0;
  plain.touched[me] = now[me]
}
