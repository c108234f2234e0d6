// A Session's limit on memory. Whatever a thread takes from the host while it works for the Session
// is charged to the budget, until it is freed on any thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace tiercel {

/// About what the description of a tensor or a map takes, of which a model can make millions.
inline constexpr int64_t kBytesOfHandle = 384;

class MemoryBudget {
 public:
  /// Makes `budget`, which may be null, the calling thread's while it lives.
  class Scope {
   public:
    explicit Scope(const std::shared_ptr<MemoryBudget>& budget);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const std::shared_ptr<MemoryBudget>* outer_;
  };

  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  /// What the calling thread's budget has left. Without one, it is the largest number.
  static int64_t room();
  /// Throws kOutOfMemory unless it has that much, for memory that no charge can be tied to.
  static void require_room(int64_t bytes);

 private:
  friend class MemoryCharge;

  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

/// Bytes that count against a budget until this is dropped or replaced.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(MemoryCharge&& other) noexcept = default;
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;
  ~MemoryCharge();

  /// Charges the calling thread's budget, if it has one. Throws kOutOfMemory if that lacks room.
  void add(int64_t bytes);

 private:
  std::shared_ptr<MemoryBudget> budget_;
  int64_t bytes_ = 0;
};

/// A value that is charged for as long as it lives.
template <typename T>
struct Charged {
  explicit Charged(T initial) : value(std::move(initial)) {}

  T value;
  MemoryCharge charge;
};

}  // namespace tiercel
