// An allocator that keeps malloc off the path of a small call, by reusing the memory of finished tasks.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace troupe::detail {

/// Pass it to std::allocate_shared. Each thread keeps a free list of up to 64 blocks for each `T`, so no lock
/// is needed. A block may be freed on another thread than the one that allocated it. Only one `T` can be
/// allocated at a time.
template <class T>
struct TaskAllocator {
  using value_type = T;

  TaskAllocator() = default;
  template <class Other>
  explicit TaskAllocator(const TaskAllocator<Other>& /*other*/) {}
  bool operator==(const TaskAllocator&) const = default;

  T* allocate(std::size_t /*count*/) {
    FreeList& list = free_list;
    if (list.first != nullptr) [[likely]] {
      ++list.room;
      return reinterpret_cast<T*>(std::exchange(list.first, list.first->next));
    }
    if (!std::exchange(list.initialised, true)) {
      thread_local const FreeListOwner owner;
      list.room = 64;
    }
    return static_cast<T*>(::operator new(sizeof(T)));
  }

  void deallocate(T* block, std::size_t /*count*/) {
    FreeList& list = free_list;
    if (list.room == 0) {
      ::operator delete(block);
      return;
    }
    --list.room;
    list.first = new (block) Block{list.first};
  }

 private:
  struct Block {
    Block* next;
  };

  // The list is trivially destructible, so that it stays valid for futures that are destroyed after the
  // thread's other thread-local objects.
  struct FreeList {
    Block* first;
    int room;  // how many more blocks the list may take
    bool initialised;
  };

  // Empties the list when its thread ends. Blocks that are freed later go straight to the heap.
  struct FreeListOwner {
    ~FreeListOwner() {
      free_list.room = 0;
      while (free_list.first != nullptr)
        ::operator delete(std::exchange(free_list.first, free_list.first->next));
    }
  };

  // The default TLS model costs a function call for each access. The faster model is set here, and not by a
  // compiler flag. A flag would also apply to libstdc++'s variables, which fails if libstdc++ was loaded with
  // dlopen, as it is under Python.
  [[gnu::tls_model("initial-exec")]] static inline thread_local FreeList free_list{};
};

}  // namespace troupe::detail
