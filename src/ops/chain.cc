// A chain's shape rule and portable kernel are those of its links, one after another.
#include "ops/chain.h"

#include <array>

#include "ops/op_def.h"

namespace tiercel {
namespace {

using LinkTypes = std::array<Type, kMaxLinks>;

/// The executor names the last link, whose origin the node has, in every error.
void for_each_link(const Links& links, FunctionRef<void(size_t, const Link&)> visit) {
  for (size_t i = 0; i < links.size(); ++i) {
    try {
      visit(i, links[i]);
    } catch (const Error& error) {
      if (links[i].origin == links.back().origin) {
        throw;
      }
      rethrow_in(links[i].origin, error);
    }
  }
}

void infer_link(const Link& link, FunctionRef<const Type*(int position)> type_at, Type& result) {
  SmallVector<ShapeInput> inputs;
  for (const int position : link.inputs) {
    inputs.push_back({position == kAbsent ? nullptr : type_at(position)});
  }
  ShapeContext context(link.attributes, inputs, {&result, 1}, nullptr);
  infer_outputs(*link.definition, context);
}

void infer_chain(ShapeContext& context) {
  const auto& links = context.attributes.prepared<Links>();
  const auto input_count = static_cast<int>(context.input_count());
  LinkTypes results;
  const auto type_at = [&](int position) {
    return position < input_count ? &context.type(position) : &results[position - input_count];
  };
  for_each_link(links, [&](size_t i, const Link& link) { infer_link(link, type_at, results[i]); });
  context.output() = results[links.size() - 1];
}

/// The operands of the results of all links but the last.
using Intermediates = std::array<Operand, kMaxLinks>;

const Operand* operand_at(const KernelContext& context, const Intermediates& results,
                          int position) {
  const auto input_count = static_cast<int>(context.inputs.size());
  if (position == kAbsent) {
    return nullptr;
  }
  return position < input_count ? context.inputs[position] : &results[position - input_count];
}

Operand make_intermediate(const KernelContext& context, const Intermediates& results,
                          const Link& link) {
  std::array<Type, 3> types;
  size_t count = 0;
  const auto type_at = [&](int position) -> const Type* {
    const Operand* operand = operand_at(context, results, position);
    return &(types.at(count++) = Type::tensor(operand->dtype, Dims::from(operand->shape)));
  };
  Type type;
  infer_link(link, type_at, type);
  Operand result{link.dtype, to_sizes(*type.shape)};
  result.data = context.scratch<std::byte>(result.byte_size());
  return result;
}

void run_chain(KernelContext& context) {
  const auto& links = context.attributes.prepared<Links>();
  Intermediates results;
  for_each_link(links, [&](size_t i, const Link& link) {
    SmallVector<const Operand*> inputs;
    for (const int position : link.inputs) {
      inputs.push_back(operand_at(context, results, position));
    }
    results[i] =
        i + 1 < links.size() ? make_intermediate(context, results, link) : context.output();
    const std::array outputs{&results[i]};
    std::any kept;
    KernelContext step{link.attributes,   inputs, outputs,        context.pool,
                       context.workspace, kept,   context.strings};
    link.definition->run(step);
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {kChainOp, {1, kAnyCount}, infer_chain, run_chain, kElementwise | kAnyRank | kExactTypes},
});

}  // namespace

Attributes chain_attributes(Links links) {
  // The names are for the text form alone.
  Strings names;
  for (const Link& link : links) {
    names.emplace_back(link.definition->name);
  }
  Attributes attributes{{"links", std::move(names)}};
  attributes.set(kPrepared, Prepared(std::make_shared<const Links>(std::move(links))));
  return attributes;
}

Links links_of(const Graph& graph, const Node& node) {
  if (node.op == kChainOp) {
    return node.attributes.prepared<Links>();
  }
  Link link{
      node.definition, node.attributes, node.origin.text, {}, graph.type(node.outputs[0]).dtype};
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    link.inputs.push_back(node.inputs[i] == kAbsent ? kAbsent : i);
  }
  return {link};
}

std::span<const OpDef> chain_ops() { return kOps; }

}  // namespace tiercel
