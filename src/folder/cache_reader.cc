// Opens a cache, in the order in which cache_writer.cc wrote it.
#include "folder/cache.h"
#include "folder/digest.h"
#include "folder/manifest.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

void check_purpose(ByteReader& in, const CachePurpose& purpose) {
  const std::string_view engine = in.text();
  require(engine == engine_identity(), "it is from Tiercel {}, and this is {}", engine,
          engine_identity());
  const std::string_view instruction_set = in.text();
  require(instruction_set == purpose.instruction_set,
          "it is for the instruction set {}, and this Session uses {}", instruction_set,
          purpose.instruction_set);
  require(in.texts() == purpose.input_types, "it is for other inputs");
  require(in.texts() == purpose.custom_operators, "it is for other custom operators");
}

}  // namespace

Cache::Cache(const DataFolder& folder, const TensorReader::Files& mapped,
             const CachePurpose& purpose) {
  const auto program =
      std::make_shared<const MappedFile>(folder.locate(fs::path(kCacheFolder) / kProgramFile));
  files_.push_back({std::string(kProgramFile), program});
  ByteReader in(program->bytes());
  const auto recorded = program->bytes().size() > sizeof(uint64_t) ? in.number<uint64_t>() : 0;
  require(recorded == digest(in.rest()), "'{}/{}' is damaged", kCacheFolder, kProgramFile);
  check_purpose(in, purpose);
  open_file(folder, in, mapped);
  // No time stamp tells of a failing disk, and these are the bytes that results are made from.
  files_.back().needs_check = true;
  for (size_t count = in.count(); count > 0; --count) {
    open_file(folder, in, mapped);
  }
  small_constants_ = in.text();
  graph_and_weights_ = in.rest();
}

void Cache::open_file(const DataFolder& folder, ByteReader& in, const TensorReader::Files& mapped) {
  File& file = files_.emplace_back();
  file.name = in.text();
  file.mapping = mapped.contains(file.name)
                     ? mapped.at(file.name)
                     : std::make_shared<MappedFile>(folder.locate(file.name));
  const auto size = in.number<size_t>();
  require(file.mapping->bytes().size() == size, "expected {} bytes in '{}', found {}", size,
          file.name, file.mapping->bytes().size());
  file.needs_check = in.number() != file.mapping->modified();
  file.digest = in.number<uint64_t>();
}

Elements Cache::read_elements(ByteReader& in) const {
  const Extent extent{static_cast<int64_t>(in.index(files_.size())), in.number<uint64_t>(),
                      in.number<uint64_t>()};
  const File& file = files_[extent.file];
  const std::string_view bytes =
      extent.file == Extent::kInProgram ? small_constants_ : file.mapping->bytes();
  require(extent.offset <= bytes.size() && extent.size <= bytes.size() - extent.offset,
          "expected {} bytes at offset {} of '{}', which has only {}", extent.size, extent.offset,
          file.name, bytes.size());
  return {bytes.substr(extent.offset, extent.size), file.mapping};
}

LoweredModel Cache::load(std::span<const CustomOperator> custom_operators,
                         WeightStore& weights) const {
  ByteReader in(graph_and_weights_);
  std::vector<const Graph*> graphs;
  LoweredModel model = read_lowered(
      in, [this](ByteReader& from) { return read_elements(from); }, custom_operators, graphs);
  while (!in.rest().empty()) {
    const WeightStore::Key key{graphs[in.index(graphs.size())], in.numbers<ValueId>(),
                               std::string(in.text())};
    const Elements blob = read_elements(in);
    require(blob.owner == files_[Extent::kInWeights].mapping, "packed weights lie in another file");
    require(reinterpret_cast<uintptr_t>(blob.bytes.data()) % kAlignment == 0,
            "packed weights are not aligned");
    weights.add_saved(key, std::as_bytes(std::span(blob.bytes)), blob.owner);
  }
  return model;
}

void Cache::check_contents(ThreadPool& pool) const {
  for (int64_t i = 0; i < std::ssize(files_); ++i) {
    const File& file = files_[i];
    if (file.needs_check) {
      require(digest(file.mapping->bytes(), pool) == file.digest,
              "'{}' has changed since it was compiled: it is damaged, or was replaced", file.name);
    }
    if (i != Extent::kInWeights) {
      file.mapping->release_pages();
    }
  }
}

}  // namespace tiercel
