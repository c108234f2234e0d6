#include "tensor/memory_budget.h"

#include <limits>
#include <utility>

#include "base/error.h"

namespace tiercel {
namespace {

thread_local const std::shared_ptr<MemoryBudget>* current_budget = nullptr;

}  // namespace

MemoryBudget::Scope::Scope(const std::shared_ptr<MemoryBudget>& budget)
    : outer_(std::exchange(current_budget, budget ? &budget : nullptr)) {}

MemoryBudget::Scope::~Scope() { current_budget = outer_; }

int64_t MemoryBudget::room() {
  return current_budget != nullptr ? (*current_budget)->limit_ - (*current_budget)->used_
                                   : std::numeric_limits<int64_t>::max();
}

void MemoryBudget::require_room(int64_t bytes) { MemoryCharge().add(bytes); }

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  MemoryCharge replaced(std::move(other));
  std::swap(budget_, replaced.budget_);
  std::swap(bytes_, replaced.bytes_);
  return *this;
}

MemoryCharge::~MemoryCharge() {
  if (budget_) {
    budget_->used_ -= bytes_;
  }
}

void MemoryCharge::add(int64_t bytes) {
  if (!budget_) {
    if (current_budget == nullptr) {
      return;
    }
    budget_ = *current_budget;
    bytes_ = 0;
  }
  int64_t used = budget_->used_;
  do {
    if (bytes > budget_->limit_ - used) {
      fail(ErrorCode::kOutOfMemory,
           "out of memory: {} more bytes are needed, and {} of the limit of {} are in use", bytes,
           used, budget_->limit_);
    }
  } while (!budget_->used_.compare_exchange_weak(used, used + bytes));
  bytes_ += bytes;
}

}  // namespace tiercel
