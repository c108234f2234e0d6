// Writes a cache. cache_reader.cc reads it in the same order.
#include <array>
#include <functional>
#include <map>

#include "base/integer.h"
#include "folder/cache.h"
#include "folder/digest.h"
#include "folder/manifest.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kPage = 4096;

/// Decides where each constant and packed weight goes. It keeps views of the large ones.
class Layout {
 public:
  explicit Layout(std::span<const SourceFile> sources) : sources_(sources) {}

  /// Constants over the same bytes stay so, which is how kernels know tied weights.
  Extent place_constant(std::string_view bytes) {
    const auto [entry, is_new] = constants_.try_emplace({bytes.data(), bytes.size()});
    if (is_new) {
      entry->second = std::ssize(bytes) < kPage ? add_small(bytes) : find_or_add(bytes);
    }
    return entry->second;
  }

  Extent add_weights(std::string_view bytes) {
    pad_to(std::ssize(bytes) < kPage ? kAlignment : kPage);
    const Extent extent{Extent::kInWeights, static_cast<uint64_t>(size_), bytes.size()};
    parts_.push_back(bytes);
    size_ += std::ssize(bytes);
    return extent;
  }

  void write_weights(const fs::path& path) {
    pad_to(kPage);
    write_file(path, parts_);
  }

  const std::string& small_constants() const { return small_constants_; }

 private:
  /// These are what opening reads, so they go where it checks them.
  Extent add_small(std::string_view bytes) {
    const Extent extent{Extent::kInProgram, small_constants_.size(), bytes.size()};
    small_constants_ += bytes;
    return extent;
  }

  Extent find_or_add(std::string_view bytes) {
    for (int64_t i = 0; i < std::ssize(sources_); ++i) {
      const std::string_view file = sources_[i].bytes;
      const uint64_t offset =
          reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(file.data());
      if (offset < file.size()) {
        return {Extent::kInSources + i, offset, bytes.size()};
      }
    }
    return add_weights(bytes);
  }

  void pad_to(int64_t alignment) {
    static constexpr std::array<char, kPage> kZeros{};
    const int64_t padding = round_up(size_, alignment) - size_;
    parts_.emplace_back(kZeros.data(), padding);
    size_ += padding;
  }

  std::span<const SourceFile> sources_;
  std::map<std::pair<const void*, size_t>, Extent> constants_;
  std::string small_constants_;
  std::vector<std::string_view> parts_;
  int64_t size_ = 0;
};

void write_extent(const Extent& extent, ByteWriter& out) {
  out.number(extent.file);
  out.number(extent.offset);
  out.number(extent.size);
}

void write_stamp(const fs::path& folder, const fs::path& name, ByteWriter& out) {
  const MappedFile file(folder / name);
  out.text(name.native());
  out.number(file.bytes().size());
  out.number(file.modified());
  out.number(digest(file.bytes()));
}

void write_graph_and_weights(const LoweredModel& model, const WeightStore& weights, Layout& layout,
                             ByteWriter& out) {
  const auto write_elements = [&](std::string_view bytes, ByteWriter& target) {
    write_extent(layout.place_constant(bytes), target);
  };
  const auto numberings = write_lowered(model, write_elements, out);
  weights.for_each_blob([&](const WeightStore::Key& key, std::span<const std::byte> blob) {
    const GraphNumbering& numbering = numberings.at(key.graph);
    std::vector<ValueId> sources = key.sources;
    for (ValueId& source : sources) {
      source = source == kAbsent ? kAbsent : numbering.values[source];
    }
    out.number(numbering.graph);
    out.numbers(sources);
    out.text(key.packing);
    write_extent(layout.add_weights({reinterpret_cast<const char*>(blob.data()), blob.size()}),
                 out);
  });
}

}  // namespace

void write_cache(const fs::path& folder, const CachePurpose& purpose,
                 std::span<const SourceFile> sources, const LoweredModel& model,
                 const WeightStore& weights) {
  Layout layout(sources);
  ByteWriter contents;
  write_graph_and_weights(model, weights, layout, contents);
  fs::create_directory(folder / kCacheFolder);
  const fs::path weights_name = fs::path(kCacheFolder) / kWeightsFile;
  layout.write_weights(folder / weights_name);

  ByteWriter program;
  program.text(engine_identity());
  program.text(purpose.instruction_set);
  program.texts(purpose.input_types);
  program.texts(purpose.custom_operators);
  write_stamp(folder, weights_name, program);
  program.number(sources.size());
  for (const SourceFile& source : sources) {
    write_stamp(folder, source.name, program);
  }
  program.text(layout.small_constants());
  program.append(contents);
  ByteWriter head;
  head.number(digest(program.bytes()));
  write_file(folder / kCacheFolder / kProgramFile, {head.bytes(), program.bytes()});
}

}  // namespace tiercel
