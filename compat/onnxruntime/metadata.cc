// What a model's author recorded in it.
#include "functions.h"
#include "session.h"

struct OrtModelMetadata {
  tiercel::ModelMetadata fields;
};

namespace tiercel::ort {

void SessionGetModelMetadata(const OrtSession* session, OrtModelMetadata** out) {
  hand_out(out, given(session).runner.session().metadata());
}

void ReleaseModelMetadata(OrtModelMetadata* metadata) noexcept { delete metadata; }

void ModelMetadataGetProducerName(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                  char** out) {
  hand_out_text(given(metadata).fields.producer_name, allocator, out);
}

void ModelMetadataGetGraphName(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                               char** out) {
  hand_out_text(given(metadata).fields.graph_name, allocator, out);
}

void ModelMetadataGetGraphDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                      char** out) {
  hand_out_text(given(metadata).fields.graph_description, allocator, out);
}

void ModelMetadataGetDomain(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  hand_out_text(given(metadata).fields.domain, allocator, out);
}

void ModelMetadataGetDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                 char** out) {
  hand_out_text(given(metadata).fields.description, allocator, out);
}

void ModelMetadataGetVersion(const OrtModelMetadata* metadata, int64_t* out) {
  given(out) = given(metadata).fields.version;
}

/// A key that is not there gives null, and no error.
void ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                          const char* key, char** out) {
  const auto& properties = given(metadata).fields.properties;
  given(out) = nullptr;
  if (const auto found = properties.find(given_text(key)); found != properties.end()) {
    hand_out_text(found->second, allocator, out);
  }
}

void ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata* metadata,
                                           OrtAllocator* allocator, char*** out, int64_t* count) {
  std::vector<Allocated<char>> keys;
  for (const auto& [key, value] : given(metadata).fields.properties) {
    keys.push_back(copy_text(key, allocator));
  }
  given(count) = std::ssize(keys);
  hand_out_array(keys, allocator, out);
}

}  // namespace tiercel::ort
