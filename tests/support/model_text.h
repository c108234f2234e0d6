// Writes ONNX models from a text much like the IR's own, so that tests go through import.
//
//     input x float32[N,3,8,8]         float32 alone has an unknown rank
//     input s sequence<map<string,optional<int64>>>
//     const w float32[4,3,3,3]         seeded random numbers from -1 to 1
//     const k int64[2] {1,-1}
//     y = Conv(x, w, _) pads=[1,1,1,1] alpha=0.5 mode=edge
//     z = If(c) then_branch={ a = Neg(x) return a } else_branch={ return x }
//     return y, z
//
// `external w float32[4] FILE OFFSET` is a constant in another file, and `opset 11` may come first.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace tiercel::testing {

std::vector<std::byte> onnx_from_text(std::string_view text);

}  // namespace tiercel::testing
