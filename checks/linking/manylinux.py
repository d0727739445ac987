"""What manylinux and musllinux promise.

Written by scripts/generate_host_tables.py from auditwheel 6.8.2.
"""

MANYLINUX_LIBRARIES = """
libGL.so.1 libICE.so.6 libSM.so.6 libX11.so.6 libXext.so.6 libXrender.so.1 libanl.so.1 libatomic.so.1 libc.so.6
libdl.so.2 libexpat.so.1 libgcc_s.so.1 libglib-2.0.so.0 libgobject-2.0.so.0 libgthread-2.0.so.0 libm.so.6 libmvec.so.1
libnsl.so.1 libpthread.so.0 libresolv.so.2 librt.so.1 libstdc++.so.6 libutil.so.1 libz.so.1
"""

MUSLLINUX_LIBRARIES = """
libc.so libz.so.1
"""

# By processor, then by the glibc of each policy: the symbol versions that it is the first to allow.
SYMBOL_VERSIONS = {
    "x86_64": {
        (2, 5): """
        CXXABI_1.3 CXXABI_1.3.1 GCC_3.0 GCC_3.3 GCC_3.3.1 GCC_3.4 GCC_3.4.2 GCC_3.4.4 GCC_4.0.0 GCC_4.2.0 GLIBCXX_3.4
        GLIBCXX_3.4.1 GLIBCXX_3.4.2 GLIBCXX_3.4.3 GLIBCXX_3.4.4 GLIBCXX_3.4.5 GLIBCXX_3.4.6 GLIBCXX_3.4.7 GLIBCXX_3.4.8
        GLIBC_2.2.5 GLIBC_2.2.6 GLIBC_2.3 GLIBC_2.3.2 GLIBC_2.3.3 GLIBC_2.3.4 GLIBC_2.4 GLIBC_2.5
        """,
        (2, 12): """
        CXXABI_1.3.2 CXXABI_1.3.3 GCC_4.3.0 GLIBCXX_3.4.10 GLIBCXX_3.4.11 GLIBCXX_3.4.12 GLIBCXX_3.4.13 GLIBCXX_3.4.9
        GLIBC_2.10 GLIBC_2.11 GLIBC_2.12 GLIBC_2.6 GLIBC_2.7 GLIBC_2.8 GLIBC_2.9 ZLIB_1.2.0 ZLIB_1.2.0.2 ZLIB_1.2.0.8
        ZLIB_1.2.2 ZLIB_1.2.2.3 ZLIB_1.2.2.4
        """,
        (2, 17): """
        CXXABI_1.3.4 CXXABI_1.3.5 CXXABI_1.3.6 CXXABI_1.3.7 CXXABI_TM_1 GCC_4.7.0 GCC_4.8.0 GLIBCXX_3.4.14
        GLIBCXX_3.4.15 GLIBCXX_3.4.16 GLIBCXX_3.4.17 GLIBCXX_3.4.18 GLIBCXX_3.4.19 GLIBC_2.13 GLIBC_2.14 GLIBC_2.15
        GLIBC_2.16 GLIBC_2.17 ZLIB_1.2.3.3 ZLIB_1.2.3.4 ZLIB_1.2.3.5 ZLIB_1.2.5.1 ZLIB_1.2.5.2
        """,
        (2, 24): """
        CXXABI_1.3.10 CXXABI_1.3.8 CXXABI_1.3.9 CXXABI_FLOAT128 GLIBCXX_3.4.20 GLIBCXX_3.4.21 GLIBCXX_3.4.22 GLIBC_2.18
        GLIBC_2.22 GLIBC_2.23 GLIBC_2.24 LIBATOMIC_1.0 LIBATOMIC_1.1 LIBATOMIC_1.2
        """,
        (2, 26): """
        GLIBC_2.25 GLIBC_2.26
        """,
        (2, 27): """
        CXXABI_1.3.11 GCC_7.0.0 GLIBCXX_3.4.23 GLIBCXX_3.4.24 GLIBC_2.27 ZLIB_1.2.7.1 ZLIB_1.2.9
        """,
        (2, 28): """
        GLIBC_2.28
        """,
        (2, 31): """
        CXXABI_1.3.12 GLIBCXX_3.4.25 GLIBCXX_3.4.26 GLIBCXX_3.4.27 GLIBCXX_3.4.28 GLIBC_2.29 GLIBC_2.30 GLIBC_2.31
        """,
        (2, 34): """
        CXXABI_1.3.13 GLIBCXX_3.4.29 GLIBC_2.32 GLIBC_2.33 GLIBC_2.34
        """,
        (2, 35): """
        GCC_12.0.0 GLIBCXX_3.4.30 GLIBC_2.35
        """,
        (2, 36): """
        GLIBC_2.36 GLIBC_ABI_DT_RELR
        """,
        (2, 37): """
        ZLIB_1.2.12
        """,
        (2, 38): """
        GLIBC_2.38
        """,
        (2, 39): """
        CXXABI_1.3.14 CXXABI_1.3.15 GCC_13.0.0 GCC_14.0.0 GLIBCXX_3.4.31 GLIBCXX_3.4.32 GLIBCXX_3.4.33 GLIBC_2.39
        """,
        (2, 40): """
        GLIBC_2.40
        """,
        (2, 41): """
        GLIBC_2.41
        """,
    },
    "aarch64": {
        (2, 17): """
        CXXABI_1.3 CXXABI_1.3.1 CXXABI_1.3.2 CXXABI_1.3.3 CXXABI_1.3.4 CXXABI_1.3.5 CXXABI_1.3.6 CXXABI_1.3.7
        CXXABI_TM_1 GCC_3.0 GCC_3.3 GCC_3.3.1 GCC_3.4 GCC_3.4.2 GCC_3.4.4 GCC_4.0.0 GCC_4.2.0 GCC_4.3.0 GCC_4.5.0
        GCC_4.7.0 GLIBCXX_3.4 GLIBCXX_3.4.1 GLIBCXX_3.4.10 GLIBCXX_3.4.11 GLIBCXX_3.4.12 GLIBCXX_3.4.13 GLIBCXX_3.4.14
        GLIBCXX_3.4.15 GLIBCXX_3.4.16 GLIBCXX_3.4.17 GLIBCXX_3.4.18 GLIBCXX_3.4.19 GLIBCXX_3.4.2 GLIBCXX_3.4.3
        GLIBCXX_3.4.4 GLIBCXX_3.4.5 GLIBCXX_3.4.6 GLIBCXX_3.4.7 GLIBCXX_3.4.8 GLIBCXX_3.4.9 GLIBC_2.0 GLIBC_2.17
        GLIBC_2.18 LIBATOMIC_1.0 ZLIB_1.2.0 ZLIB_1.2.0.2 ZLIB_1.2.0.8 ZLIB_1.2.2 ZLIB_1.2.2.3 ZLIB_1.2.2.4 ZLIB_1.2.3.3
        ZLIB_1.2.3.4 ZLIB_1.2.3.5 ZLIB_1.2.5.1 ZLIB_1.2.5.2
        """,
        (2, 24): """
        CXXABI_1.3.10 CXXABI_1.3.8 CXXABI_1.3.9 GLIBCXX_3.4.20 GLIBCXX_3.4.21 GLIBCXX_3.4.22 GLIBC_2.22 GLIBC_2.23
        GLIBC_2.24 LIBATOMIC_1.1 LIBATOMIC_1.2
        """,
        (2, 26): """
        CXXABI_1.3.11 GCC_7.0.0 GLIBCXX_3.4.23 GLIBCXX_3.4.24 GLIBC_2.25 GLIBC_2.26
        """,
        (2, 27): """
        GLIBC_2.27 ZLIB_1.2.7.1 ZLIB_1.2.9
        """,
        (2, 28): """
        GLIBC_2.28
        """,
        (2, 31): """
        CXXABI_1.3.12 GLIBCXX_3.4.25 GLIBCXX_3.4.26 GLIBCXX_3.4.27 GLIBCXX_3.4.28 GLIBC_2.29 GLIBC_2.30 GLIBC_2.31
        """,
        (2, 34): """
        CXXABI_1.3.13 GCC_11.0 GLIBCXX_3.4.29 GLIBC_2.32 GLIBC_2.33 GLIBC_2.34
        """,
        (2, 35): """
        GLIBCXX_3.4.30 GLIBC_2.35
        """,
        (2, 36): """
        GLIBC_2.36 GLIBC_ABI_DT_RELR
        """,
        (2, 37): """
        ZLIB_1.2.12
        """,
        (2, 38): """
        GLIBC_2.38
        """,
        (2, 39): """
        CXXABI_1.3.14 CXXABI_1.3.15 GCC_13.0.0 GCC_14.0 GCC_14.0.0 GLIBCXX_3.4.31 GLIBCXX_3.4.32 GLIBCXX_3.4.33
        GLIBC_2.39
        """,
        (2, 40): """
        GLIBC_2.40
        """,
        (2, 41): """
        GLIBC_2.41
        """,
    },
}
