#include "cpu/listed_copies.h"

#include "cpu/copy.h"

namespace tiercel {
namespace {

struct Listing {
  bool is_current = false;
  /// Of the inputs, and then of the outputs.
  std::vector<const void*> addresses;
  std::vector<FloatCopy> copies;
};

}  // namespace

void ListedCopies::plan(KernelContext& context) const {
  auto& listing = context.state<Listing>();
  listing.is_current = false;
  listing.addresses.resize(context.inputs.size() + context.outputs.size());
}

void ListedCopies::run(KernelContext& context) const {
  auto& listing = context.state<Listing>();
  const void** address = listing.addresses.data();
  const auto note = [&](const Operand* operand) {
    const void* data = operand != nullptr ? operand->data : nullptr;
    listing.is_current &= std::exchange(*address++, data) == data;
  };
  std::ranges::for_each(context.inputs, note);
  std::ranges::for_each(context.outputs, note);
  if (!listing.is_current) {
    listing.copies.clear();
    list(context, [&](const StridedCopy& copy) {
      if (copy.source.data != copy.target.data) {
        listing.copies.emplace_back(copy);
      }
    });
    listing.is_current = true;
  }
  for (const FloatCopy& copy : listing.copies) {
    copy.run(context.pool);
  }
}

}  // namespace tiercel
