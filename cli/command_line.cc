#include "command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "numbers.h"
#include "text.h"
#include "tiercel/tiercel.h"

namespace tiercel::cli {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();

constexpr std::string_view kExitCodes = R"(Exit codes:
  0  success
  1  a test folder failed
  2  an option or an input is wrong
  3  a file is missing or damaged, or cannot be written
  4  the model or a picture needs something that Tiercel does not support
  5  out of memory on the host or the GPU, or a fault in Tiercel
  6  diff found a divergence
  7  diff found none, but a NaN, or an infinity in an output
  8  the GPU, its driver or a library for it is missing, does not match or failed)";

void add_example(CLI::App& command, std::string_view example) {
  command.footer(fmt::format("Example:\n  {}\n\n{}", example, kExitCodes));
}

// `Target` is a T, or an optional one.
template <class T, class Target>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& target,
                        const std::vector<std::pair<std::string, T>>& choices,
                        const std::string& help) {
  std::string names;
  for (const auto& choice : choices) {
    names += (names.empty() ? "" : "|") + choice.first;
  }
  const auto choose = [&target, flag, choices, names](const std::string& text) {
    for (const auto& [name, value] : choices) {
      if (name == to_lower(text)) {
        target = value;
        return;
      }
    }
    fail(ErrorCode::kInvalidArgument, "{}: expected {}, found '{}'", flag, names, text);
  };
  return command.add_option_function<std::string>(flag, choose, help)->type_name(names);
}

template <class T>
std::vector<std::pair<std::string, T>> by_name(std::initializer_list<T> values) {
  std::vector<std::pair<std::string, T>> choices;
  for (const T value : values) {
    choices.emplace_back(to_lower(to_string(value)), value);
  }
  return choices;
}

constexpr const char* kEngineGroup = "Engine";

void add_device_options(CLI::App& command, SessionOptions& session) {
  const auto set_device = [&](const std::string& text) { session.device = Device::parse(text); };
  command.add_option_function<std::string>("--device", set_device, "Where to run (default: cpu)")
      ->type_name("cpu|cuda[:N]")
      ->group(kEngineGroup);
  const auto forbid_fallback = [&] { session.allow_cpu_fallback = false; };
  command
      .add_flag_callback("--no-cpu-fallback", forbid_fallback,
                         "Fail if the GPU cannot compute a node")
      ->group(kEngineGroup);
  command.add_flag("--tf32", session.allow_tf32, "Let the GPU round float32 factors to TF32")
      ->group(kEngineGroup);
}

void add_instruction_set(CLI::App& command, SessionOptions& session) {
  command
      .add_option("--isa", session.instruction_set,
                  "Use at most avx512, avx2, sse4, neon, generic or portable")
      ->type_name("NAME")
      ->group(kEngineGroup);
}

// Those of CLI11's AsSizeValue, which takes no fractions.
std::map<std::string, double> size_units() {
  std::map<std::string, double> units{{"b", 1}};
  double power = 1;
  for (const std::string prefix : {"k", "m", "g", "t", "p", "e"}) {
    units[prefix] = units[prefix + "b"] = std::pow(1000, power);
    units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, power);
    ++power;
  }
  return units;
}

void add_memory_limit(CLI::App& command, SessionOptions& session) {
  const auto set_limit = [&](double bytes) {
    if (!(bytes >= 1 && bytes <= 0x1p62)) {
      fail(ErrorCode::kInvalidArgument,
           "--memory-limit: expected a byte or more, up to 2^62; found {}", bytes);
    }
    session.memory_limit = std::llround(bytes);
  };
  command
      .add_option_function<double>(
          "--memory-limit", set_limit,
          "Fail rather than take more, such as 512MiB or 1.5GB (default: no limit)")
      ->transform(CLI::AsNumberWithUnit(size_units()).description(""))
      ->type_name("SIZE")
      ->group(kEngineGroup);
}

void add_session_options(CLI::App& command, SessionOptions& session) {
  add_device_options(command, session);
  const std::string group = kEngineGroup;
  command.add_option("--threads", session.threads, "Threads for a run (default: all usable cores)")
      ->check(CLI::Range(0, kMaxInt).description(""))
      ->type_name("N")
      ->group(group);
  add_choice<OptimizationLevel>(command, "--optimization", session.optimization,
                                {{"none", OptimizationLevel::kNone},
                                 {"basic", OptimizationLevel::kBasic},
                                 {"all", OptimizationLevel::kAll}},
                                "basic folds constants, all also fuses (default: all)")
      ->group(group);
  add_instruction_set(command, session);
  add_memory_limit(command, session);
  const auto be_verbose = [&] { session.log_level = LogLevel::kVerbose; };
  command.add_flag_callback("-v,--verbose", be_verbose, "Log the engine's work to standard error")
      ->group(group);
}

// Takes one argument each time that it is given, and leaves the next to the positionals.
template <class T>
CLI::Option* add_list(CLI::App& command, const std::string& flag, std::vector<T>& list,
                      const std::string& help) {
  return command.add_option(flag, list, help)->allow_extra_args(false);
}

constexpr const char* kPictureGroup =
    "Pictures (default: the model's metadata, else NCHW, BGR, 0..255)";

std::vector<std::pair<std::string, PixelRange>> pixel_ranges() {
  return by_name({PixelRange::kZeroTo255, PixelRange::kZeroToOne, PixelRange::kMinusOneToOne,
                  PixelRange::kSixteenTo235});
}

void add_picture_options(CLI::App& command, PictureFlags& picture) {
  const std::string group = kPictureGroup;
  add_choice(command, "--channel-order", picture.order,
             by_name({ChannelOrder::kBgr, ChannelOrder::kRgb, ChannelOrder::kGray}),
             "The channels that the model expects")
      ->group(group);
  add_choice(command, "--layout", picture.layout,
             by_name({PictureLayout::kNchw, PictureLayout::kNhwc}), "The order of the axes")
      ->group(group);
  add_choice(command, "--pixel-range", picture.range, pixel_ranges(),
             "The numbers that black and white become")
      ->group(group);
  add_list(command, "--mean", picture.mean, "Subtracted after the range; one number or three")
      ->delimiter(',')
      ->type_name("R,G,B")
      ->group(group);
  add_list(command, "--deviation", picture.deviation, "Divides after the mean; one number or three")
      ->delimiter(',')
      ->type_name("R,G,B")
      ->group(group);
  add_list(command, "--region", picture.region, "The part of each picture to use")
      ->delimiter(',')
      ->type_name("LEFT,TOP,WIDTH,HEIGHT")
      ->group(group);
  add_choice(command, "--fit", picture.fit,
             by_name({PictureFit::kCrop, PictureFit::kStretch, PictureFit::kLetterbox}),
             "For another aspect ratio (default: crop, but stretch a region)")
      ->group(group);
  add_list(command, "--fill", picture.fill, "The letterbox's bars (default: 0)")
      ->delimiter(',')
      ->check(CLI::Range(0, 255).description(""))
      ->type_name("R,G,B")
      ->group(group);
}

void add_inputs(CLI::App& command, Options& options) {
  command
      .add_option("INPUT", options.inputs,
                  "A PNG, JPEG, CSV, text, .npy or ONNX .pb file, or numbers such as 1,2,3")
      ->type_name("[NAME=]VALUE");
  // Not a list, in which CLI11 would split a text of the form [a,b].
  const auto add_text = [&](const std::string& text) { options.texts.push_back(text); };
  command.add_option_function<std::string>("--text", add_text, "A string input's next element")
      ->trigger_on_parse()
      ->type_name("[NAME=]TEXT");
  add_picture_options(command, options.picture);
}

void add_model(CLI::App& command, Options& options) {
  command.add_option("MODEL", options.model, "An ONNX file or a compiled folder")
      ->required()
      ->type_name("PATH");
}

void add_shapes(CLI::App& command, Options& options) {
  add_list(command, "--shape", options.shapes, "Fixes an input's free sizes, as in x=1x3x224x224")
      ->type_name("[NAME=]SIZES");
}

void add_runs(CLI::App& command, Options& options, const std::string& help) {
  command.add_option("--runs", options.runs, help)
      ->check(CLI::Range(1, kMaxInt).description(""))
      ->type_name("N");
}

void define_run(CLI::App& command, Options& options) {
  add_model(command, options);
  add_inputs(command, options);
  add_shapes(command, options);
  command
      .add_option("--labels", options.labels, "Print the top five classes, named from this file")
      ->type_name("FILE");
  command
      .add_option("-o,--output", options.output,
                  "Save to a .npy, .pb, .png or .jpg file, or into a folder")
      ->type_name("PATH");
  add_choice(command, "--output-range", options.picture.output_range, pixel_ranges(),
             "A saved picture's range, with no mean or deviation (default: as the input)")
      ->group(kPictureGroup);
  add_session_options(command, options.session);
  add_example(command, "tiercel run model.onnx cat.jpg --labels labels.txt");
}

void define_inspect(CLI::App& command, Options& options) {
  add_model(command, options);
  add_shapes(command, options);
  add_device_options(command, options.session);
  add_example(command, "tiercel inspect model.onnx --shape images=1x3x640x640");
}

void define_compile(CLI::App& command, Options& options) {
  add_model(command, options);
  command.add_option("-o,--output", options.output, "The folder to write or replace")
      ->required()
      ->type_name("FOLDER");
  add_shapes(command, options);
  add_choice<DeviceKind>(command, "--device", options.target,
                         {{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}},
                         "Where it will run (default: cpu, or as a compiled MODEL)")
      ->group(kEngineGroup);
  add_instruction_set(command, options.session);
  add_example(command, "tiercel compile model.onnx -o compiled --shape images=1x3x640x640");
}

void define_bench(CLI::App& command, Options& options) {
  add_model(command, options);
  add_inputs(command, options);
  add_shapes(command, options);
  add_runs(command, options, "Timed runs (default: about two seconds' worth)");
  command.add_option("--warmup", options.warmup, "Untimed runs after the first (default: 3)")
      ->check(CLI::Range(0, kMaxInt).description(""))
      ->type_name("N");
  command.add_flag("--keep-on-device", options.keep_on_device,
                   "Leave inputs and outputs on the device, so that no copy is timed");
  add_session_options(command, options.session);
  add_example(command, "tiercel bench model.onnx --shape images=1x3x640x640 --threads 1");
}

void define_profile(CLI::App& command, Options& options) {
  add_model(command, options);
  add_inputs(command, options);
  add_shapes(command, options);
  add_runs(command, options, "Runs after the first (default: a second's worth)");
  command.add_option("--trace", options.trace, "Also write a Chrome trace")->type_name("FILE");
  command.add_option("--html", options.html, "Also write a page with a timeline and a roofline")
      ->type_name("FILE");
  add_session_options(command, options.session);
  add_example(command, "tiercel profile model.onnx cat.jpg --html profile.html");
}

void define_diff(CLI::App& command, Options& options) {
  add_model(command, options);
  add_inputs(command, options);
  add_shapes(command, options);
  const auto set_tolerance = [&](double tolerance) { options.tolerance = tolerance; };
  command
      .add_option_function<double>(
          "--tolerance", set_tolerance,
          "The error allowed, as a share of a value's largest magnitude (default: 1e-3; for "
          "float16 and TF32, 1e-2)")
      ->type_name("NUMBER");
  add_session_options(command, options.session);
  add_example(command, "tiercel diff model.onnx cat.jpg --isa avx2");
}

void define_test(CLI::App& command, Options& options) {
  command.add_option("FOLDER", options.folders, "Holds model.onnx and test_data_set_N")
      ->required()
      ->type_name("PATH");
  add_session_options(command, options.session);
  add_example(command, "tiercel test models/*/");
}

void define_operators(CLI::App& command, Options& /*options*/) {
  add_example(command, "tiercel operators");
}

void define_devices(CLI::App& command, Options& /*options*/) {
  add_example(command, "tiercel devices");
}

struct Subcommand {
  const char* name;
  const char* summary;
  void (*define)(CLI::App&, Options&);
  Command execute;
};

constexpr auto kSubcommands = std::to_array<Subcommand>({
    {"run", "Run a model on pictures, tensors, numbers or text", define_run, run},
    {"inspect", "Show inputs, outputs, operators, weights, FLOPs and what is unsupported",
     define_inspect, inspect},
    {"compile", "Write a folder that opens at once, wherever a model is taken", define_compile,
     compile},
    {"bench", "Measure load time, latency and memory; inputs not given are generated", define_bench,
     bench},
    {"profile", "Show the time of each phase and step; inputs not given are generated",
     define_profile, profile},
    {"diff", "Find the first node that differs from the portable kernels, or makes a NaN",
     define_diff, diff},
    {"test", "Check the outputs of ONNX test folders", define_test, test},
    {"operators", "List the supported operators", define_operators, operators},
    {"devices", "List the CPU and the GPUs, or say why no GPU can be used", define_devices,
     devices},
});

// Whether it is an option that takes no value. The list must name all that are defined above.
bool is_flag(std::string_view argument) {
  constexpr auto kFlags = std::to_array<std::string_view>(
      {"--json", "--verbose", "-v", "--no-cpu-fallback", "--tf32", "--keep-on-device"});
  return std::ranges::find(kFlags, argument) != kFlags.end();
}

// Last first, as CLI11 takes them. It would split "[1,2]" into two inputs unless a space follows,
// and take "-.5" for an option unless one comes first.
std::vector<std::string> prepare_arguments(int count, char** arguments) {
  std::vector<std::string> prepared;
  for (int index = count - 1; index > 0; --index) {
    std::string& argument = prepared.emplace_back(arguments[index]);
    const std::string_view before = arguments[index - 1];
    const bool may_be_value = before.starts_with('-') && before.find('=') == std::string::npos &&
                              !is_flag(before) && !is_typed_numbers(before);
    if (argument.starts_with('[') && argument.ends_with(']') && !may_be_value) {
      argument += ' ';
    } else if (argument.starts_with('-') && is_typed_numbers(argument) && !may_be_value) {
      argument.insert(0, 1, ' ');
    }
  }
  return prepared;
}

}  // namespace

Command parse_command_line(int count, char** arguments, Options& options) {
  CLI::App app("Tiercel runs ONNX models. 'tiercel SUBCOMMAND --help' lists the options.",
               "tiercel");
  app.set_version_flag("--version", fmt::format("tiercel {}", version()));
  app.footer(std::string(kExitCodes));
  app.require_subcommand(0, 1);
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App& command = *app.add_subcommand(subcommand.name, subcommand.summary);
    command.add_flag("--json", options.json, "Print one JSON object, for scripts");
    subcommand.define(command, options);
  }
  try {
    app.parse(prepare_arguments(count, arguments));
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    fail(ErrorCode::kInvalidArgument, "{} (--help shows the usage)", error.what());
  }
  for (std::string& input : options.inputs) {
    if (is_typed_numbers(input)) {
      input = trim(input);
    }
  }
  for (const Subcommand& subcommand : kSubcommands) {
    if (app.got_subcommand(subcommand.name)) {
      return subcommand.execute;
    }
  }
  fail(ErrorCode::kInvalidArgument,
       "expected a subcommand such as run, found none (--help shows the usage)");
}

}  // namespace tiercel::cli
