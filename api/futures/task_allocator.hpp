// An allocator for tasks, the shared state behind futures. Every call needs one, and a call on a few bytes
// takes well under a microsecond, so it reuses the memory of destroyed tasks instead of calling malloc.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace troupe::detail {

/// Pass it to std::allocate_shared. Each thread keeps a free list of up to 64 blocks for each `T`, so no lock
/// is needed. A freed block joins the list of the thread that frees it, if that thread has ever allocated a
/// `T`. `count` is ignored and must be 1, so this allocator is not for containers.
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
      // Never read: its destructor empties the list when this thread ends.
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

  // The default TLS model costs a function call for each access. The faster model needs a few bytes of static
  // TLS, of which glibc keeps a reserve for libraries that are loaded with dlopen. It is set on this variable
  // only. A compiler flag would also apply to libstdc++'s variables, and those are not in static TLS if
  // libstdc++ was itself loaded with dlopen, as it is under Python.
  [[gnu::tls_model("initial-exec")]] static inline thread_local FreeList free_list{};
};

}  // namespace troupe::detail
