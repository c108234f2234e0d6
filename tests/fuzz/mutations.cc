#include "mutations.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <limits>

#include "base/function_ref.h"

namespace tiercel::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;
using enum Message;

constexpr uint32_t kSizeField = 1;
constexpr uint32_t kRawDataField = 9;
constexpr size_t kLargestResizedTensor = size_t{4} << 20;

struct Site {
  Field* parent;
  size_t index;

  Field& field() const { return parent->children[index]; }
  bool is_in(Message message) const { return parent->message == message; }
  bool is_like(const Site& other) const {
    return parent->message == other.parent->message && field().number == other.field().number;
  }
};

using Wanted = const std::function<bool(const Site&)>&;

void collect(Field& parent, Wanted wanted, std::vector<Site>& sites) {
  for (size_t index = 0; index < parent.children.size(); ++index) {
    if (wanted({&parent, index})) {
      sites.push_back({&parent, index});
    }
    collect(parent.children[index], wanted, sites);
  }
}

bool is_size(const Site& site) {
  return (site.is_in(kTensor) || site.is_in(kDimension)) && site.field().number == kSizeField;
}

bool is_text(const Site& site) {
  return site.field().wire == Wire::length_delimited && !site.field().message &&
         !site.is_in(kTensor);
}

bool is_raw_data(const Site& site) {
  return site.is_in(kTensor) && site.field().number == kRawDataField;
}

double count_elements(const Field& tensor) {
  double count = 1;
  for (const Field& field : tensor.children) {
    count *= field.number == kSizeField ? static_cast<double>(field.value) : 1;
  }
  return count;
}

/// A tensor's raw data is cut or repeated to fit, or else the change would end in the reader.
void set_number(const Site& site, uint64_t value) {
  const double before = is_size(site) ? count_elements(*site.parent) : 0;
  site.field().value = value;
  for (Field& data : site.parent->children) {
    if (before > 0 && data.number == kRawDataField && !data.bytes.empty()) {
      const size_t length = data.bytes.size();
      const double wanted = static_cast<double>(length) * count_elements(*site.parent) / before;
      data.bytes.resize(wanted <= kLargestResizedTensor ? static_cast<size_t>(wanted) : length);
      for (size_t i = length; i < data.bytes.size(); ++i) {
        data.bytes[i] = data.bytes[i - length];
      }
    }
  }
}

class Mutator {
 public:
  Mutator(Field& model, std::mt19937& random) : model_(model), random_(random) {}

  void change_anything() {
    constexpr std::array kChanges{
        &Mutator::change_attribute, &Mutator::change_attribute, &Mutator::change_number,
        &Mutator::change_size,      &Mutator::change_all_equal, &Mutator::change_all_equal,
        &Mutator::change_types,     &Mutator::change_element,   &Mutator::change_element,
        &Mutator::change_name,      &Mutator::drop_field,       &Mutator::repeat_field};
    (this->*kChanges[below(kChanges.size())])();
  }

  void take_from(Field& donor) {
    const std::optional<Site> gift = pick(donor, [](const Site& site) {
      return site.is_in(kNode) || site.is_in(kGraph) || site.is_in(kAttribute);
    });
    const std::optional<Site> host =
        pick(model_, [&](const Site& site) { return gift && site.is_in(*gift->parent->message); });
    if (host) {
      host->parent->children.push_back(gift->field());
    }
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  std::optional<Site> pick(Field& tree, Wanted wanted) {
    std::vector<Site> sites;
    collect(tree, wanted, sites);
    return sites.empty() ? std::nullopt : std::optional(sites[below(sites.size())]);
  }

  uint64_t awkward_integer(uint64_t old) {
    const uint64_t power = uint64_t{1}
                           << std::array{7, 15, 16, 20, 31, 32, 40, 61, 62, 63}[below(10)];
    const uint64_t step = below(3) - 1;
    return std::array<uint64_t, 9>{0,          1,       below(9),     below(70),   0 - below(5),
                                   old + step, old * 2, power + step, step - power}[below(9)];
  }

  uint32_t awkward_float() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kValues{0.0F,
                                 0.5F,
                                 1.0F,
                                 3.0F,
                                 1e5F,
                                 1e19F,
                                 1e-40F,
                                 Limits::max(),
                                 Limits::infinity(),
                                 Limits::quiet_NaN()};
    const float value = kValues[below(kValues.size())];
    return std::bit_cast<uint32_t>(below(3) == 0 ? -value : value);
  }

  void change_number_where(Wanted wanted) {
    const std::optional<Site> site = pick(model_, [&](const Site& candidate) {
      return candidate.field().wire != Wire::length_delimited && wanted(candidate);
    });
    if (site) {
      const Field& field = site->field();
      set_number(*site,
                 field.wire == Wire::fixed32 ? awkward_float() : awkward_integer(field.value));
    }
  }

  void change_number() {
    change_number_where([](const Site&) { return true; });
  }

  void change_size() { change_number_where(is_size); }

  void change_attribute() {
    constexpr uint32_t kTypeField = 20;
    change_number_where([](const Site& site) {
      return site.is_in(kAttribute) && site.field().number != kTypeField;
    });
  }

  /// Gives all the chosen numbers that have one value another, so that they go on agreeing.
  void change_together(Wanted wanted, FunctionRef<uint64_t(uint64_t)> replacement) {
    std::vector<Site> sites;
    collect(model_, wanted, sites);
    if (sites.empty()) {
      return;
    }
    const uint64_t old = sites[below(sites.size())].field().value;
    const uint64_t value = replacement(old);
    for (const Site& site : sites) {
      if (site.field().value == old) {
        set_number(site, value);
      }
    }
  }

  void change_all_equal() {
    change_together(is_size, [&](uint64_t old) { return awkward_integer(old); });
  }

  void change_types() {
    constexpr size_t kElementTypes = 28;
    change_together(
        [](const Site& site) { return site.is_in(kTensorType) && site.field().number == 1; },
        [&](uint64_t) { return below(kElementTypes); });
  }

  /// Small tensors are the ones that hold shapes, axes and indices.
  void change_element() {
    const size_t largest = below(4) == 0 ? SIZE_MAX : 128;
    const std::optional<Site> site = pick(model_, [&](const Site& candidate) {
      const size_t bytes = candidate.field().bytes.size();
      return is_raw_data(candidate) && bytes > 0 && bytes <= largest;
    });
    if (site) {
      std::string& bytes = site->field().bytes;
      const size_t width = std::min<size_t>(below(3) == 0 ? 4 : 8, bytes.size());
      char* element = bytes.data() + below(bytes.size() / width) * width;
      uint64_t value = 0;
      std::memcpy(&value, element, width);
      value = width == 4 && below(2) == 0 ? awkward_float() : awkward_integer(value);
      std::memcpy(element, &value, width);
    }
  }

  /// This wires nodes anew, leaves inputs out, and swaps operators and the names of attributes.
  void change_name() {
    const std::optional<Site> site = pick(model_, is_text);
    const std::optional<Site> other =
        pick(model_, [&](const Site& candidate) { return site && candidate.is_like(*site); });
    if (other) {
      site->field().bytes = below(5) == 0 ? "" : other->field().bytes;
    }
  }

  void drop_field() {
    if (const std::optional<Site> site = pick(model_, [](const Site&) { return true; })) {
      std::vector<Field>& fields = site->parent->children;
      if (is_size(*site)) {
        set_number(*site, 1);
      }
      fields.erase(fields.begin() + static_cast<ptrdiff_t>(site->index));
    }
  }

  void repeat_field() {
    if (const std::optional<Site> site = pick(model_, [](const Site&) { return true; })) {
      std::vector<Field>& fields = site->parent->children;
      Field copy = site->field();
      copy.value = is_size(*site) ? 1 : copy.value;
      fields.insert(fields.begin() + static_cast<ptrdiff_t>(below(fields.size() + 1)), copy);
    }
  }

  Field& model_;
  std::mt19937& random_;
};

}  // namespace

void mutate(Field& model, std::mt19937& random) {
  Mutator mutator(model, random);
  do {
    mutator.change_anything();
  } while (random() % 3 == 0);
}

void cross(Field& model, Field& donor, std::mt19937& random) {
  Mutator(model, random).take_from(donor);
}

}  // namespace tiercel::fuzz
