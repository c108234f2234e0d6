#include "compile/banding.h"

#include "base/processor.h"
#include "runtime/bands.h"

namespace tiercel {
namespace {

const LineKernel* line_kernel_of(const Program& program, const Step& step) {
  // A global pool needs all lines at once.
  const bool fits = !step.late && program.values[step.outputs[0]].type.has_rank(4) &&
                    !step.definition->name.starts_with("Global");
  return fits ? dynamic_cast<const LineKernel*>(step.kernel.get()) : nullptr;
}

bool is_known_to_be_small(const Type& type) {
  return all_numbers(*type.shape) &&
         byte_count(type.dtype, to_sizes(*type.shape)) <= cache_sizes().level2 / 2;
}

std::vector<int> count_readers(const Program& program) {
  std::vector<int> readers(program.values.size());
  for (const Step& step : program.steps) {
    for (const ValueId input : step.inputs) {
      if (input != kAbsent) {
        ++readers[input];
      }
    }
  }
  for (const ValueId output : program.outputs) {
    ++readers[output];
  }
  return readers;
}

}  // namespace

void find_banded_steps(Program& program) {
  const std::vector<int> readers = count_readers(program);
  std::vector<Step>& steps = program.steps;
  for (size_t first = 0; first < steps.size();) {
    size_t count = 0;
    size_t worthwhile = 1;
    // Every band reads all the weights, which must leave the cache to the pictures.
    int64_t room = cache_sizes().level2 / 4;
    for (; count < kMaxBandedSteps && first + count < steps.size(); ++count) {
      const Step& step = steps[first + count];
      const LineKernel* kernel = line_kernel_of(program, step);
      if (kernel == nullptr || kernel->weight_bytes() > room) {
        break;
      }
      room -= kernel->weight_bytes();
      if (count > 0) {
        const ValueId between = steps[first + count - 1].outputs[0];
        if (!kernel->reads_lines() || step.inputs[0] != between || readers[between] != 1) {
          break;
        }
        worthwhile = is_known_to_be_small(program.values[between].type) ? worthwhile : count + 1;
      }
    }
    steps[first].banded_steps = worthwhile;
    for (Step& step : std::span(steps).subspan(first, worthwhile)) {
      step.line_kernel = line_kernel_of(program, step);
    }
    first += worthwhile;
  }
}

}  // namespace tiercel
