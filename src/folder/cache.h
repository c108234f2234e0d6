// A compiled folder's disposable part: the lowered graph, and the weights in their packed forms.
//
// The program file starts with the digest of the rest of itself, and then the engine's identity;
// every release can tell from those two that it is another's. There follow the other parts of the
// fingerprint, the graph, and the list of packed weights. The weights file is just their bytes.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/thread_pool.h"
#include "folder/graph_codec.h"
#include "folder/source_files.h"
#include "ops/weight_store.h"

namespace tiercel {

inline constexpr std::string_view kProgramFile = "program";
inline constexpr std::string_view kWeightsFile = "weights";

/// What, beside the engine and the model's files, a cache is good for.
struct CachePurpose {
  std::string instruction_set;
  /// As text.
  std::vector<std::string> input_types;
  std::vector<std::string> custom_operators;
};

/// The part of the program file that says where some bytes lie.
struct Extent {
  /// The files of the model follow these two, in order.
  static constexpr int64_t kInProgram = 0;
  static constexpr int64_t kInWeights = 1;
  static constexpr int64_t kInSources = 2;

  int64_t file;
  uint64_t offset;
  uint64_t size;
};

/// `folder` has its copies of `sources` already. `weights` is what emitting `model` has stored.
void write_cache(const std::filesystem::path& folder, const CachePurpose& purpose,
                 std::span<const SourceFile> sources, const LoweredModel& model,
                 const WeightStore& weights);

/// Opening reads only the program file. All functions throw an Error that says why the cache is of
/// no use.
class Cache {
 public:
  /// `mapped` has those of the folder's files that the model was read from.
  Cache(const DataFolder& folder, const TensorReader::Files& mapped, const CachePurpose& purpose);

  /// Gives the graph, and puts the packed weights into `weights` without reading them.
  LoweredModel load(std::span<const CustomOperator> custom_operators, WeightStore& weights) const;

  /// Reads the weights, and those of the model's files that may have changed. No result may be
  /// computed from the cache before this has passed.
  void check_contents(ThreadPool& pool) const;

 private:
  struct File {
    std::string name;
    std::shared_ptr<const MappedFile> mapping;
    uint64_t digest = 0;
    bool needs_check = false;
  };

  void open_file(const DataFolder& folder, ByteReader& in, const TensorReader::Files& mapped);
  Elements read_elements(ByteReader& in) const;

  /// As an Extent numbers them.
  std::vector<File> files_;
  std::string_view small_constants_;
  std::string_view graph_and_weights_;
};

}  // namespace tiercel
