// C++'s memory orders, for two threads and words that have one writer each.
//
// A word keeps every value that it ever had. A load may give any of them, unless coherence, an acquire or a
// pair of fences rules it out. So stores and loads both seem reordered, as far as the standard allows, except
// that no load sees a store that has yet to run. The including file defines WORDS and VERSIONS.

#define relaxed 0
#define acquire 1
#define release 2
#define seq_cst 3
#define other (1 - me)
#define raise(variable, least) variable = (variable < least -> least : variable)

typedef Word {
  byte value[VERSIONS];
  byte time[VERSIONS];
  bool releases[VERSIONS];
  byte newest;
  // The oldest version that its reader may still get.
  byte oldest
};

Word words[WORDS];

// Each thread counts its own accesses. The other arrays hold times by the other thread's count.
byte now[2];
// Everything up to here happens before the thread's next step.
byte ordered[2];
// The other's last sequentially consistent fence, and the last one that came before a fence of this thread.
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

// A weaker fence orders no store before a load, which is all that the code wants of one.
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
