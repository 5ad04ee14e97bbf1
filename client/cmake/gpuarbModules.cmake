# gpuarb_add_module(NAME SOURCE [BACKENDS cpu|cuda|hip...] [AMD_TARGETS gfx...]
#                   [OUTPUT_DIRECTORY dir] [INCLUDE_DIRECTORIES dir...] [COMPILE_OPTIONS flag...])
#
# Adds the target NAME, which builds NAME.so, NAME.ptx and NAME.GFX.co from one C or C++ file.

# Adds one file to the caller's `outputs`. The further arguments are the compiler and its flags.
macro(_gpuarb_compile suffix)
    set(output "${folder}/${name}.${suffix}")
    set(depfile "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.${suffix}.d")
    add_custom_command(OUTPUT "${output}"
        COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
        COMMAND ${ARGN} ${flags} -MD -MF "${depfile}" "${source}" -o "${output}"
        DEPENDS "${source}" DEPFILE "${depfile}"
        COMMENT "Building gpuarb module ${name}.${suffix}" VERBATIM)
    list(APPEND outputs "${output}")
endmacro()

# Gives the project's compiler, which may be a cross compiler. Either kind takes both languages.
function(_gpuarb_host_compiler result)
    set(language C)
    if(NOT CMAKE_C_COMPILER_LOADED)
        set(language CXX)
    endif()
    if(NOT CMAKE_${language}_COMPILER_LOADED)
        message(FATAL_ERROR "gpuarb_add_module: the project must enable C or CXX")
    endif()
    set(command "${CMAKE_${language}_COMPILER}")
    if(CMAKE_SYSROOT)
        list(APPEND command "--sysroot=${CMAKE_SYSROOT}")
    endif()
    if(CMAKE_${language}_COMPILER_TARGET)
        list(APPEND command "--target=${CMAKE_${language}_COMPILER_TARGET}")
    endif()
    set(${result} "${command}" PARENT_SCOPE)
endfunction()

function(_gpuarb_find_clang)
    find_program(GPUARB_CLANG NAMES clang-19 clang-20 clang-21 clang-22 clang
        DOC "The compiler of gpuarb modules for GPUs")
    set(version 0)
    if(GPUARB_CLANG)
        execute_process(COMMAND "${GPUARB_CLANG}" -dumpversion OUTPUT_VARIABLE version
            OUTPUT_STRIP_TRAILING_WHITESPACE)
    endif()
    if(NOT version VERSION_GREATER_EQUAL 19)
        message(FATAL_ERROR "gpuarb_add_module: modules for GPUs need clang 19 or later. Install "
            "it, set GPUARB_CLANG to its path, or give BACKENDS cpu.")
    endif()
endfunction()

function(gpuarb_add_module name source)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" OUTPUT_DIRECTORY
        "BACKENDS;AMD_TARGETS;INCLUDE_DIRECTORIES;COMPILE_OPTIONS")
    if(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "gpuarb_add_module takes one source file, and does not know "
            "${arg_UNPARSED_ARGUMENTS}")
    endif()
    if(NOT DEFINED arg_BACKENDS)
        set(arg_BACKENDS cpu cuda hip)
    endif()
    if(NOT DEFINED arg_AMD_TARGETS)
        get_property(arg_AMD_TARGETS GLOBAL PROPERTY GPUARB_AMD_TARGETS)
    endif()
    get_filename_component(source "${source}" ABSOLUTE)
    get_filename_component(folder "${arg_OUTPUT_DIRECTORY}" ABSOLUTE
        BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")

    if(source MATCHES "\\.c$")
        set(flags -O2 -x c)
    else()
        set(flags -O2 -x c++ -std=c++20 -fno-exceptions -fno-rtti)
    endif()
    get_target_property(headers gpuarb::headers INTERFACE_INCLUDE_DIRECTORIES)
    # The headers may be in /usr/include, whose <stdint.h> must not hide clang's own from a GPU build.
    set(freestanding -ffreestanding -nostdlibinc -idirafter "${headers}")
    foreach(directory IN LISTS arg_INCLUDE_DIRECTORIES)
        get_filename_component(directory "${directory}" ABSOLUTE)
        list(APPEND flags "-I${directory}")
    endforeach()
    list(APPEND flags ${arg_COMPILE_OPTIONS})

    set(outputs)
    foreach(backend IN LISTS arg_BACKENDS)
        if(backend STREQUAL "cpu")
            _gpuarb_host_compiler(compiler)
            _gpuarb_compile(so ${compiler} -shared -fPIC "-I${headers}")
        elseif(backend STREQUAL "cuda")
            _gpuarb_find_clang()
            _gpuarb_compile(ptx "${GPUARB_CLANG}" --target=nvptx64-nvidia-cuda -march=sm_60
                --cuda-feature=+ptx63 --cuda-path=/nonexistent ${freestanding} -S)
        elseif(backend STREQUAL "hip")
            _gpuarb_find_clang()
            foreach(gfx IN LISTS arg_AMD_TARGETS)
                _gpuarb_compile(${gfx}.co "${GPUARB_CLANG}" --target=amdgcn-amd-amdhsa -mcpu=${gfx}
                    -mcode-object-version=4 -nogpulib ${freestanding})
            endforeach()
        else()
            message(FATAL_ERROR "gpuarb_add_module: ${backend} is not cpu, cuda or hip")
        endif()
    endforeach()
    add_custom_target(${name} ALL DEPENDS ${outputs})
endfunction()
