#include "ops/stream.h"

#include "tensor/convert.h"

namespace tiercel {

void transfer(Stream* stream, const Operand& source, Place place, void* target) {
  if (source.place == Place::kHost && place == Place::kHost) {
    convert(source.dtype, source.data, source.dtype, target, source.size());
  } else if (source.size() == 0) {
    return;
  } else if (place == Place::kHost) {
    stream->download(target, source.data, source.byte_size());
    stream->synchronize();
  } else if (source.place == Place::kHost) {
    stream->upload(target, source.data, source.byte_size());
  } else {
    stream->copy(target, source.data, source.byte_size());
  }
}

void transfer(Stream* stream, const Operand& source, Operand& output) {
  if (output.is_tensor()) {
    output.resize(source.shape);
    transfer(stream, source, output.place, output.data);
  } else {
    output.copy_from(source);
  }
}

}  // namespace tiercel
