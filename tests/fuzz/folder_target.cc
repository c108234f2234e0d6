// A compiled folder: its manifest, model, external data, and the two files of its cache.
#include "folder/cache.h"
#include "folder/digest.h"
#include "folder/manifest.h"
#include "target.h"

namespace tiercel::fuzz {

// The seeds leave out the program's checksum and the engine's identity. They are forged here, as
// someone with ill will would, or no change would get past them.
void try_input(std::string_view input) {
  const std::vector<std::string_view> files = split_files(input, 5);
  const std::filesystem::path cache = kCacheFolder;
  ByteWriter identity;
  identity.text(engine_identity());
  const std::string program = identity.bytes() + std::string(files[0]);
  ByteWriter checksum;
  checksum.number(digest(program));
  write_scratch(cache / kProgramFile, checksum.bytes() + program);
  write_scratch(cache / kWeightsFile, files[1]);
  write_scratch(kModelFile, files[2]);
  write_scratch("weights.bin", files[3]);
  const std::filesystem::path folder = write_scratch(kManifestFile, files[4]).parent_path();
  try {
    exercise(Model(folder), read_feeds(files[2]), kFuzzCaps, 0);
  } catch (const Error&) {
    // A run that finds a forged size takes it for a fault of Tiercel's own.
  }
}

}  // namespace tiercel::fuzz
