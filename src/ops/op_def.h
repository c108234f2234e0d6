// An operator is one row of a constant table: its arity, traits, shape rule and portable kernel.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "ops/kernel.h"
#include "ops/shape_context.h"

namespace tiercel {

enum Trait : uint32_t {
  /// The output is the first input's memory under another shape, so no kernel runs.
  kView = 1U << 0,
  /// Each element of the output depends only on the same element of the broadcast inputs. The
  /// operator works in any layout, and may overwrite an input.
  kElementwise = 1U << 1,
  /// The shape rule is called even if an input's rank is unknown. Without this trait the outputs
  /// then have the first input's element type and an unknown rank.
  kAnyRank = 1U << 2,
  /// The kernel sizes its outputs, and the shape rule serves at compile time only.
  kSizesItself = 1U << 3,
  /// Inputs may be sequences, maps and optionals. Needs kSizesItself.
  kStructured = 1U << 4,
  /// Inputs must keep their element type: they may not be widened to float32.
  kExactTypes = 1U << 5,
  /// Inputs may hold strings or complex numbers.
  kAnyElements = 1U << 6,
  /// Inputs may hold elements of 4 or 2 bits. For other operators, import unpacks them.
  kPacked = 1U << 7,
  /// The same inputs may give other results, so the node is never folded.
  kImpure = 1U << 8,
};

/// The traits of an operator that passes on values of any kind and type.
inline constexpr uint32_t kAnyValue =
    kAnyRank | kSizesItself | kStructured | kExactTypes | kAnyElements | kPacked;

inline constexpr int kAnyCount = std::numeric_limits<int>::max();

struct Arity {
  /// As ONNX has them. Rewrites may add inputs beyond `max_inputs`.
  int min_inputs;
  int max_inputs;
  int max_outputs = 1;
};

using ShapeRule = void (*)(ShapeContext&);
using KernelFunction = void (*)(KernelContext&);

struct OpDef {
  std::string_view name;
  Arity arity;
  ShapeRule infer;
  /// Also the constant folder, and the oracle for fast kernels. It may rely on all that the shape
  /// rule checks. Null for views, and for operators that the executor implements.
  KernelFunction run;
  uint32_t traits = 0;
  /// Inputs from this one on are parameters that the shape rule reads, so they stay on the host.
  int first_parameter = kAnyCount;
  /// Called once, when the node is built. It may erase the attributes that its table replaces.
  Prepared (*prepare)(Attributes&) = nullptr;

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

/// Null if there is no such operator in the tables that "ops/families.inc" lists.
const OpDef* find_op(std::string_view name);

/// Checks what holds for all operators, and applies the shape rule.
void infer_outputs(const OpDef& definition, ShapeContext& context);

}  // namespace tiercel
