# The fuzz targets. With libFuzzer they search for faults, and else they replay the inputs that once
# found one.
add_library(fuzz_support STATIC exercise.cc mutations.cc proto_tree.cc)
target_link_libraries(fuzz_support PUBLIC tiercel_engine)

add_library(fuzz_target OBJECT target.cc)
add_library(fuzz_replay OBJECT replay.cc)
add_library(fuzz_folder_mutator OBJECT folder_mutator.cc)
add_library(fuzz_model_mutator OBJECT model_mutator.cc)
foreach(part fuzz_target fuzz_replay fuzz_folder_mutator fuzz_model_mutator)
  target_link_libraries(${part} PRIVATE fuzz_support)
endforeach()

foreach(target folder model picture tensor tvm)
  add_executable(fuzz_${target} ${target}_target.cc)
  target_link_libraries(fuzz_${target} PRIVATE fuzz_support fuzz_target)
  if(TIERCEL_BUILD_FUZZERS)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${target} PRIVATE fuzz_replay)
    add_test(NAME Fuzz.${target}
      COMMAND fuzz_${target} ${PROJECT_SOURCE_DIR}/tests/data/fuzz/${target})
  endif()
endforeach()
target_link_libraries(fuzz_picture PRIVATE tiercel::picture)
target_link_libraries(fuzz_tvm PRIVATE tiercel::dlr)

add_library(fuzz_tvm_kernels MODULE tvm_kernels.cc)
add_dependencies(fuzz_tvm fuzz_tvm_kernels)
target_compile_definitions(fuzz_tvm PRIVATE TIERCEL_TVM_KERNELS="$<TARGET_FILE:fuzz_tvm_kernels>")

if(TIERCEL_BUILD_FUZZERS)
  target_link_libraries(fuzz_folder PRIVATE fuzz_folder_mutator)
  target_link_libraries(fuzz_model PRIVATE fuzz_model_mutator)
  # Like a real artifact, it has its own types for the calling convention, and it is unloaded.
  target_compile_options(fuzz_tvm_kernels PRIVATE -fno-sanitize=function,fuzzer-no-link)
  # Coverage of these would tell nothing, and checks of their arithmetic take minutes to compile.
  file(GLOB loop_sources ${PROJECT_SOURCE_DIR}/src/microkernels/*.cc)
  set_property(SOURCE ${loop_sources} TARGET_DIRECTORY tiercel_engine APPEND PROPERTY COMPILE_OPTIONS
    -fno-sanitize=fuzzer-no-link,undefined -fsanitize-address-outline-instrumentation)
  set_property(SOURCE mutations.cc proto_tree.cc PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
else()
  add_executable(mutate_models mutate_models.cc)
  target_link_libraries(mutate_models PRIVATE fuzz_support)
  add_test(NAME Fuzz.MutatedModels
    COMMAND mutate_models 0 300 ${PROJECT_SOURCE_DIR}/examples/demo/model.onnx)
endif()
