find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

if(TILEC_BUILD_TESTS)
  find_package(GTest REQUIRED)
endif()
