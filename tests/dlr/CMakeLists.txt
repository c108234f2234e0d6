# A program written for DLR. tests/python/test_dlr.py makes its models, and runs it on each.
add_executable(dlr_client_tests client_test.cc)
target_link_libraries(dlr_client_tests PRIVATE tiercel::dlr GTest::gmock_main)
