// Elementwise operators and chains of them. A single operator is a chain of one link.
#include "cuda/kernels/elementwise.h"

#include "cuda/lowering.h"
#include "cuda/lowering/elementwise_formulas.h"
#include "ops/chain.h"

namespace tiercel::cuda {
namespace {

/// A node as the kernel runs it.
struct Translation {
  ElementwiseProgram program;
  /// The node's inputs that the kernel loads.
  std::vector<size_t> loaded;
  /// The others, which are constants of the program.
  uint32_t embedded = 0;
  /// The links that can find a divisor of 0.
  std::vector<std::string> dividers;
};

/// Whether the inputs after the first are a number for each position on one axis, if not just one.
bool is_per_axis(const Node& node) {
  return node.op == "QuantizeLinear" || node.op == "DequantizeLinear";
}

std::vector<Term> declare_inputs(const Graph& graph, const Node& node, Assembler& assembler,
                                 Translation& translation) {
  std::vector<Term> terms;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor* constant = graph.constant(node.inputs[i]);
    if (node.inputs[i] == kAbsent) {
      terms.emplace_back();
    } else if (constant != nullptr && constant->size() == 1 && is_numeric(constant->dtype())) {
      terms.push_back(constant_term(constant->dtype(), constant->data()));
      translation.embedded |= 1U << i;
    } else {
      terms.push_back(assembler.input(graph.type(node.inputs[i]).dtype));
      translation.loaded.push_back(i);
    }
  }
  return terms;
}

std::optional<Translation> translate(const Graph& graph, const Node& node) {
  const bool is_blocked = is_per_axis(node) && node.attributes.integer("block_size", 0) != 0;
  if ((node.op != kChainOp && !has_formula(node.op)) || is_blocked) {
    return std::nullopt;
  }
  Translation translation;
  Assembler assembler;
  std::vector<Term> terms = declare_inputs(graph, node, assembler, translation);
  for (const Link& link : links_of(graph, node)) {
    Application application{link.definition->name, link.attributes, {}, link.dtype};
    for (const int input : link.inputs) {
      if (input != kAbsent) {
        const bool is_exact = link.definition->has(kExactTypes);
        application.inputs.push_back(is_exact ? assembler.settle(terms[input]) : terms[input]);
      }
    }
    const std::optional<Term> result = apply_formula(assembler, application);
    if (!result) {
      return std::nullopt;
    }
    terms.push_back(*result);
    if ((application.op == "Div" || application.op == "Mod") && !is_float(link.dtype)) {
      translation.dividers.push_back(link.origin);
    }
  }
  const std::optional<ElementwiseProgram> program = assembler.finish(terms.back());
  if (!program) {
    return std::nullopt;
  }
  translation.program = *program;
  return translation;
}

ElementwiseArray array_of(const Operand& operand) {
  return {operand.data, operand.dtype, static_cast<uint32_t>(element_size(operand.dtype))};
}

/// Gives the job the output's axes. Neighbours that each input has both or neither of become one.
void merge_axes(const Sizes& shape, FunctionRef<bool(int input, size_t axis)> has_axis,
                ElementwiseJob& job) {
  uint32_t previous_owners = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) {
      continue;
    }
    uint32_t owners = 0;
    for (int input = 0; input < job.input_count; ++input) {
      owners |= has_axis(input, axis) ? 1U << input : 0;
    }
    if (job.rank == 0 || owners != previous_owners) {
      ++job.rank;
    }
    previous_owners = owners;
    Divisor& size = job.sizes.at(job.rank - 1);
    size = Divisor(size.value() * shape[axis]);
    for (int input = 0; input < job.input_count; ++input) {
      job.inputs[input].axes |= ((owners >> input) & 1U) << (job.rank - 1);
    }
  }
}

std::string describe_division(int64_t dividend, int64_t is_unsigned) {
  return fmt::format("cannot divide the integer {} by zero",
                     is_unsigned != 0 ? std::to_string(static_cast<uint64_t>(dividend))
                                      : std::to_string(dividend));
}

class ElementwiseKernel final : public CudaKernel {
 public:
  ElementwiseKernel(const Node& node, Translation translation)
      : translation_(std::move(translation)),
        is_chain_(node.op == kChainOp),
        is_per_axis_(is_per_axis(node)),
        site_{join(translation_.dividers, " or "), describe_division} {}

  std::string_view name() const override { return is_chain_ ? "elementwise_chain" : "elementwise"; }

  KernelTraits traits() const override {
    return {.packed_inputs = translation_.embedded, .overwritable_inputs = ~0U};
  }

 private:
  bool has_axis(const KernelContext& context, size_t input, size_t axis) const {
    const Operand& operand = context.input(input);
    const size_t rank = context.output().shape.size();
    if (operand.size() == 1) {
      return false;
    }
    if (is_per_axis_ && input > 0) {
      return axis == normalize_axis(context.attributes.integer("axis", 1), rank);
    }
    const size_t missing = rank - operand.shape.size();
    return axis >= missing && operand.shape[axis - missing] != 1;
  }

  void queue(KernelContext& context, CudaStream& stream) const override {
    const std::vector<size_t>& loaded = translation_.loaded;
    ElementwiseJob job{.count = static_cast<uint32_t>(context.output().size()),
                       .output = array_of(context.output()),
                       .program = translation_.program};
    for (const size_t input : loaded) {
      job.inputs[job.input_count++] = array_of(context.input(input));
    }
    merge_axes(
        context.output().shape,
        [&](int input, size_t axis) { return has_axis(context, loaded[input], axis); }, job);
    if (!translation_.dividers.empty()) {
      job.reporter = stream.reporter(site_);
    }
    launch_elementwise(stream.queue(), job);
  }

  Translation translation_;
  bool is_chain_;
  bool is_per_axis_;
  FaultSite site_;
};

/// A BitCast to bool is no copy, since it makes every byte 0 or 1.
bool copies_bits(const Graph& graph, const Node& node) {
  if (node.op != "BitCast") {
    return false;
  }
  const DType dtype = graph.type(node.outputs[0]).dtype;
  return dtype != DType::kBool && !is_packed(dtype);
}

bool supports(const Graph& graph, const Node& node) {
  return copies_bits(graph, node) || translate(graph, node).has_value();
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (std::optional<Translation> translation = translate(request.graph, request.node)) {
    return std::make_unique<ElementwiseKernel>(request.node, std::move(*translation));
  }
  return make_function_kernel("copy", [](KernelContext& context, CudaStream& stream) {
    stream.copy(context.output().data, context.input(0).data, context.input(0).byte_size());
  });
}

}  // namespace

Lowering elementwise_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
