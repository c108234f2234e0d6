#include "support/model_text.h"

#include <cctype>
#include <protozero/pbf_writer.hpp>
#include <string>

#include "support/tensors.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

// Field numbers are those of onnx.proto.
namespace tiercel::testing {
namespace {

using Writer = protozero::pbf_writer;
using Words = std::vector<std::string>;

Words tokenize(std::string_view text) {
  constexpr std::string_view kPunctuation = "=()[]{}<>,";
  Words tokens{""};
  for (const char character : text) {
    const bool is_punctuation = kPunctuation.find(character) != std::string_view::npos;
    if (is_punctuation) {
      tokens.emplace_back(1, character);
    }
    if (is_punctuation || std::isspace(character) != 0) {
      tokens.emplace_back();
    } else {
      tokens.back() += character;
    }
  }
  std::erase(tokens, "");
  return tokens;
}

bool is_number(const std::string& word) { return std::isdigit(word[0]) != 0 || word[0] == '-'; }

DType dtype_named(const std::string& name) {
  for (int number = 1; number <= static_cast<int>(DType::kInt2); ++number) {
    if (to_string(static_cast<DType>(number)) == name) {
      return static_cast<DType>(number);
    }
  }
  fail(ErrorCode::kInternal, "test model: unknown type '{}'", name);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  std::string model() {
    std::string bytes;
    Writer model(bytes);
    const int64_t opset = accept("opset") ? std::stoi(next()) : 21;
    model.add_int64(1, 10);
    model.add_message(7, graph());
    Writer(model, 8).add_int64(2, opset);
    return bytes;
  }

 private:
  std::string peek(size_t ahead = 0) const {
    return position_ + ahead < tokens_.size() ? tokens_[position_ + ahead] : "";
  }

  std::string next() { return tokens_.at(position_++); }

  bool accept(std::string_view token) {
    const bool found = peek() == token;
    position_ += found ? 1 : 0;
    return found;
  }

  Words list_until(std::string_view close) {
    Words words;
    while (!accept(close)) {
      words.push_back(next());
      accept(",");
    }
    return words;
  }

  std::string type() {
    std::string bytes;
    Writer type_proto(bytes);
    if (peek(1) == "<") {
      const std::string kind = next();
      accept("<");
      std::string container;
      if (kind == "map") {
        Writer(container).add_int32(1, static_cast<int>(dtype_named(next())));
        accept(",");
      }
      Writer(container).add_message(kind == "map" ? 2 : 1, type());
      accept(">");
      type_proto.add_message(kind == "sequence" ? 4 : (kind == "map" ? 5 : 9), container);
      return bytes;
    }
    std::string tensor;
    Writer(tensor).add_int32(1, static_cast<int>(dtype_named(next())));
    if (accept("[")) {
      std::string shape;
      for (const std::string& size : list_until("]")) {
        Writer shape_proto(shape);
        Writer axis(shape_proto, 1);
        is_number(size) ? axis.add_int64(1, std::stoll(size)) : axis.add_string(2, size);
      }
      Writer(tensor).add_message(2, shape);
    }
    type_proto.add_message(1, tensor);
    return bytes;
  }

  void constant(Writer tensor, bool is_external) {
    tensor.add_string(8, next());
    const DType dtype = dtype_named(next());
    tensor.add_int32(2, static_cast<int>(dtype));
    Shape shape;
    accept("[");
    for (const std::string& size : list_until("]")) {
      tensor.add_int64(1, shape.emplace_back(std::stoll(size)));
    }
    if (is_external) {
      for (const char* key : {"location", "offset"}) {
        Writer entry(tensor, 13);
        entry.add_string(1, key);
        entry.add_string(2, next());
      }
      tensor.add_int32(14, 1);
      return;
    }
    Tensor values = random_tensor(shape, position_).to(dtype);
    if (accept("{")) {
      std::vector<double> given;
      for (const std::string& word : list_until("}")) {
        given.push_back(std::stod(word));
      }
      values = make_tensor(given, shape, dtype);
    }
    tensor.add_bytes(9, static_cast<const char*>(values.data()), values.byte_size());
  }

  void attribute(Writer attribute) {
    attribute.add_string(1, next());
    accept("=");
    if (accept("{")) {
      attribute.add_message(6, graph());
      accept("}");
      return;
    }
    const bool is_list = accept("[");
    for (const std::string& word : is_list ? list_until("]") : Words{next()}) {
      if (!is_number(word)) {
        attribute.add_string(4, word);
      } else if (word.find('.') != std::string::npos) {
        attribute.add_float(is_list ? 7 : 2, std::stof(word));
      } else {
        attribute.add_int64(is_list ? 8 : 3, std::stoll(word));
      }
    }
  }

  void node(Writer node) {
    for (const std::string& output : list_until("=")) {
      node.add_string(2, output);
    }
    node.add_string(4, next());
    accept("(");
    for (const std::string& input : list_until(")")) {
      node.add_string(1, input == "_" ? "" : input);
    }
    // `name=value` is an attribute, unless a parenthesis shows that it starts the next node.
    while (peek(1) == "=" && peek(3) != "(") {
      attribute(Writer(node, 5));
    }
  }

  std::string graph() {
    std::string bytes;
    Writer graph(bytes);
    while (!accept("return")) {
      if (accept("input")) {
        Writer input(graph, 11);
        input.add_string(1, next());
        input.add_message(2, type());
      } else if (peek() == "const" || peek() == "external") {
        const bool is_external = next() == "external";
        constant(Writer(graph, 5), is_external);
      } else {
        node(Writer(graph, 1));
      }
    }
    do {
      Writer(graph, 12).add_string(1, next());
    } while (accept(","));
    return bytes;
  }

  Words tokens_;
  size_t position_ = 0;
};

}  // namespace

std::vector<std::byte> onnx_from_text(std::string_view text) {
  const std::string model = Parser(text).model();
  const auto bytes = std::as_bytes(std::span(model));
  return {bytes.begin(), bytes.end()};
}

}  // namespace tiercel::testing
