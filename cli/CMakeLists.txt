add_executable(tiercel_cli
  bench.cc
  command_line.cc
  compare.cc
  compile.cc
  decimal_marks.cc
  declared_types.cc
  devices.cc
  diff.cc
  elements.cc
  generated_inputs.cc
  inputs.cc
  inspect.cc
  labels.cc
  main.cc
  number_cells.cc
  number_list.cc
  number_table.cc
  numbers.cc
  operators.cc
  output_files.cc
  pictures.cc
  placement.cc
  profile.cc
  run.cc
  summary.cc
  test.cc
  text.cc)
set_target_properties(tiercel_cli PROPERTIES OUTPUT_NAME tiercel)
target_link_libraries(tiercel_cli PRIVATE
  tiercel::tiercel tiercel::picture fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)

# The time goes into the library, and optimising CLI11 and the JSON library only slows the build.
target_compile_options(tiercel_cli PRIVATE -O1)
target_precompile_headers(tiercel_cli PRIVATE json.h <tiercel/picture.h> <tiercel/tiercel.h>)
