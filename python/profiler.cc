// The native half of `tiercel.Profiler`.
#include "tiercel/profiler.h"

#include <nanobind/nanobind.h>

#include <string>

#include "interpreter.h"
#include "parts.h"
#include "text.h"
#include "tiercel/session.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

nb::str report(const Profiler& profiler, ReportFormat format) {
  const std::string text = [&] {
    const Unlocked unlocked;
    return profiler.report(format);
  }();
  return decode(text);
}

void save(const Profiler& profiler, const nb::bytes& path, ReportFormat format) {
  const std::filesystem::path file = to_path(path);
  const Unlocked unlocked;
  profiler.save(file, format);
}

}  // namespace

void bind_profiler(nb::module_& module) {
  nb::enum_<CounterGroup>(module, "CounterGroup")
      .value("CPU", CounterGroup::kCpu)
      .value("GPU", CounterGroup::kGpu);
  nb::enum_<ReportFormat>(module, "ReportFormat")
      .value("TABLE", ReportFormat::kTable)
      .value("JSON", ReportFormat::kJson)
      .value("TRACE", ReportFormat::kTrace)
      .value("HTML", ReportFormat::kHtml);
  nb::class_<Profiler::Interval>(module, "Interval").def("stop", &Profiler::Interval::stop);
  nb::class_<Profiler>(module, "Profiler")
      .def(nb::init<>())
      .def("attach", [](const Profiler& self, SessionOptions& options) { options.profiler = self; })
      .def("enable", &Profiler::enable)
      .def("disable", &Profiler::disable)
      .def("reset", [](const Profiler& self, CounterGroup group) { self.reset(group); })
      .def("interval",
           [](const Profiler& self, const nb::str& name) { return self.interval(encode(name)); })
      .def("report", &report)
      .def("save", &save);
}

}  // namespace tiercel::python
