// `tiercel._core.diff`. Its dicts have the fields of the classes in `tiercel._diff`.
#include "tiercel/diff.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "interpreter.h"
#include "parts.h"
#include "text.h"
#include "values.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

template <class T, class Convert>
nb::tuple tuple_of(const std::vector<T>& items, const Convert& convert) {
  return nb::tuple(list_of(items, convert));
}

nb::dict node_fields(const NodeInfo& node) {
  nb::dict fields;
  fields["name"] = decode(node.name);
  fields["op"] = decode(node.op);
  fields["inputs"] = tuple_of(node.inputs, decode);
  fields["outputs"] = tuple_of(node.outputs, decode);
  return fields;
}

nb::dict value_fields(const ValueFinding& value) {
  nb::dict fields;
  fields["name"] = decode(value.name);
  fields["count"] = value.count;
  fields["error"] = value.error;
  fields["position"] = nb::tuple(nb::cast(value.position));
  fields["text"] = decode_for_display(value.text);
  return fields;
}

nb::object finding_fields(const std::optional<NodeFinding>& finding) {
  if (!finding) {
    return nb::none();
  }
  nb::dict fields;
  fields["node"] = node_fields(finding->node);
  fields["fused"] = tuple_of(finding->fused, node_fields);
  fields["value"] = value_fields(finding->value);
  return fields;
}

nb::dict diff_fields(const Session& session, const Feed& feed, std::optional<double> tolerance,
                     std::optional<size_t> memory) {
  BorrowedArrays arrays(BorrowedArrays::Keeper::kThis);
  const std::vector<NamedValue> inputs = arrays.borrow_feed(feed);
  const DiffReport report = RunWatch(nullptr, 0).run([&](const RunOptions& options) {
    return diff(session, inputs, {tolerance, memory.value_or(DiffOptions().memory), options});
  });
  nb::dict fields;
  fields["verdict"] = to_string(report.verdict);
  fields["agrees"] = report.agrees();
  fields["divergence"] = finding_fields(report.divergence);
  fields["first_nan"] = finding_fields(report.first_nan);
  fields["first_infinity"] = finding_fields(report.first_infinity);
  fields["outputs"] = tuple_of(report.outputs, value_fields);
  fields["has_non_finite_output"] = report.has_non_finite_output;
  fields["tolerance"] = report.tolerance;
  fields["compared"] = report.compared;
  return fields;
}

}  // namespace

void bind_diff(nb::module_& module) {
  module.def("diff", &diff_fields, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace tiercel::python
