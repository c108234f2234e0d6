#include "onnx/expand/einsum_equation.h"

#include <map>
#include <string>

#include "ops/shape_context.h"

namespace tiercel {
namespace {

static_assert(kMaxRank <= 'A', "the labels of the ellipsis must differ from the letters");

Subscripts parse_subscripts(std::string_view text) {
  Subscripts subscripts;
  for (std::string_view rest = text; !rest.empty();) {
    if (rest.starts_with("...") && !subscripts.ellipsis) {
      subscripts.ellipsis = std::ssize(subscripts.letters);
      rest.remove_prefix(3);
      continue;
    }
    const char letter = rest.front();
    require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
            "expected letters and at most one '...' in each term of the equation, found '{}'",
            text);
    subscripts.letters.push_back(letter);
    rest.remove_prefix(1);
  }
  require(std::ssize(subscripts.letters) <= kMaxRank, "expected at most {} axes, found {}",
          kMaxRank, subscripts.letters.size());
  return subscripts;
}

}  // namespace

Labels Subscripts::with_ellipsis(int64_t count, int64_t total) const {
  if (!ellipsis) {
    return letters;
  }
  Labels labels = Labels::from(letters.slice(0, *ellipsis));
  for (int64_t axis = total - count; axis < total; ++axis) {
    labels.push_back(axis);
  }
  labels.append(letters.slice(*ellipsis, letters.size()));
  return labels;
}

Equation parse_equation(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string_view left = std::string_view(compact).substr(0, arrow);
  Equation equation;
  std::map<int64_t, int64_t> occurrences;
  for (size_t first = 0; first <= left.size();) {
    const size_t comma = std::min(left.find(',', first), left.size());
    equation.inputs.push_back(parse_subscripts(left.substr(first, comma - first)));
    for (const int64_t letter : equation.inputs.back().letters) {
      ++occurrences[letter];
    }
    first = comma + 1;
  }
  if (arrow == std::string::npos) {
    equation.output.ellipsis = 0;
    for (const auto& [letter, count] : occurrences) {
      if (count == 1) {
        equation.output.letters.push_back(letter);
      }
    }
    return equation;
  }
  equation.output = parse_subscripts(std::string_view(compact).substr(arrow + 2));
  for (const int64_t letter : equation.output.letters) {
    require(occurrences.erase(letter) == 1,
            "expected each letter of the output to occur in an input and not to repeat, found "
            "'{}' in '{}'",
            static_cast<char>(letter), text);
  }
  return equation;
}

}  // namespace tiercel
