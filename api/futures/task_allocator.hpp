// An allocator for tasks, with which a thread that has finished as many at once before allocates nothing.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace troupe::detail {

template <class T>
struct TaskAllocator {
  using value_type = T;

  TaskAllocator() = default;
  template <class Other>
  explicit TaskAllocator(const TaskAllocator<Other>& /*other*/) {}
  bool operator==(const TaskAllocator&) const = default;

  T* allocate(std::size_t /*one*/) {
    FreeList& mine = free_list;
    if (mine.first != nullptr) [[likely]] {
      ++mine.room;
      return reinterpret_cast<T*>(std::exchange(mine.first, mine.first->next));
    }
    if (!std::exchange(mine.opened, true)) {
      thread_local const FreeListOwner owner;
      mine.room = 64;
    }
    return static_cast<T*>(::operator new(sizeof(T)));
  }

  void deallocate(T* block, std::size_t /*one*/) {
    FreeList& mine = free_list;
    if (mine.room == 0) {
      ::operator delete(block);
      return;
    }
    --mine.room;
    mine.first = new (block) Block{mine.first};
  }

 private:
  struct Block {
    Block* next;
  };

  // Trivially destructible, since futures may outlive thread-local objects.
  struct FreeList {
    Block* first;
    int room;
    bool opened;
  };

  struct FreeListOwner {
    ~FreeListOwner() {
      free_list.room = 0;
      while (free_list.first != nullptr)
        ::operator delete(std::exchange(free_list.first, free_list.first->next));
    }
  };

  // The default model costs a call for each use. As a compiler flag this would bind libstdc++'s variables
  // too, which fails where that was loaded late, as under Python.
  [[gnu::tls_model("initial-exec")]] static inline thread_local FreeList free_list{};
};

}  // namespace troupe::detail
