// Stacks to switch between, as sanitizers can follow. For x86-64: swapcontext makes a system call,
// which would be most of the emulator's time.

#ifndef TESTS_EMULATOR_FIBER_H_
#define TESTS_EMULATOR_FIBER_H_

#include <sys/mman.h>

#include <cstddef>

// Null unless the program is linked with that sanitizer.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** bottom,
                                                   size_t* size);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

namespace emulator {

// What one fiber did before Release(edge) happens before what another does after Acquire(edge).
inline void Release(char& edge) {
  if (__tsan_release) __tsan_release(&edge);
}
inline void Acquire(char& edge) {
  if (__tsan_acquire) __tsan_acquire(&edge);
}

class Fiber {
 public:
  // Makes this the fiber that the calling thread is already on.
  void Adopt() {
    if (__tsan_get_current_fiber) tsan_ = __tsan_get_current_fiber();
  }

  // Makes a fiber that will run `entry`, which must call Arrive first and never return.
  void Create(void (*entry)(), int number) {
    stack_bytes_ = kStackBytes - number % 64 * 64;  // Staggered across the cache's sets.
    stack_ = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pointer_ = const_cast<char*>(static_cast<const char*>(stack_)) + stack_bytes_ - sizeof(void*);
    resume_ = reinterpret_cast<void*>(entry);
    if (__tsan_create_fiber) tsan_ = __tsan_create_fiber(0);
  }

  bool exists() const { return resume_ != nullptr; }

  static void Arrive(Fiber& from, void* fake_stack = nullptr) {
    if (!__sanitizer_finish_switch_fiber) return;
    __sanitizer_finish_switch_fiber(fake_stack, &from.stack_, &from.stack_bytes_);
  }

  // Leaves this fiber for `next`, and returns when `next` switches back.
  [[gnu::noinline]] void SwitchTo(Fiber& next) {
    constexpr unsigned kWithoutOrdering = 1;
    void* fake_stack = nullptr;
    if (__sanitizer_start_switch_fiber) {
      __sanitizer_start_switch_fiber(&fake_stack, next.stack_, next.stack_bytes_);
    }
    if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(next.tsan_, kWithoutOrdering);
    Jump(&pointer_, &next.pointer_);
    Arrive(next, fake_stack);
  }

 private:
  static constexpr size_t kStackBytes = 128 * 1024;

  // Saves the stack, frame and instruction pointers at `save`, and loads them from `load`. Every
  // other register is declared lost, so the compiler keeps what it needs on the stack.
  [[gnu::always_inline]] static void Jump(void* save, void* load) {
    asm volatile(
        "lea 1f(%%rip), %%rax\n"
        "mov %%rsp, (%0); mov %%rbp, 8(%0); mov %%rax, 16(%0)\n"
        "mov (%1), %%rsp; mov 8(%1), %%rbp; jmp *16(%1)\n"
        "1:"
        : "+D"(save), "+S"(load)
        :
        : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0",
          "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
          "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
  }

  void* pointer_ = nullptr;
  void* frame_ = nullptr;
  void* resume_ = nullptr;
  const void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
  void* tsan_ = nullptr;
};

}  // namespace emulator

#endif  // TESTS_EMULATOR_FIBER_H_
