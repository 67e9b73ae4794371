"""The Fortran module, compiled by hand into a library that Python calls."""

LIBRARY = """
    subroutine work() bind(c)
      use, intrinsic :: iso_fortran_env
      use pyroctx
      implicit none
      character(len=40) :: padded = " two words"
      character(len=1000) :: long
      integer(int64) :: id
      integer :: i

      call pyroctx_push(padded)
      call pyroctx_count("n", 1_int8); call pyroctx_count("n", 2_int16)
      call pyroctx_count("n   ", 4); call pyroctx_count("n", 2_int64**40)
      call pyroctx_count("x", 0.5); call pyroctx_count("x", 0.25d0)
      call pyroctx_count("x", 0.125_real128)
      call pyroctx_push(padded(2:4)); call pyroctx_pop()
      call pyroctx_pop()

      do i = 255, 257
        long = repeat("x", i)
        call pyroctx_push(long); call pyroctx_pop()
      end do
      id = pyroctx_start("range  "); call pyroctx_stop(id)
      call pyroctx_mark("mark ")
      call pyroctx_pause()
      call pyroctx_declare_metadata("key ", padded)
      call pyroctx_push("paused")
      if (pyroctx_enabled()) error stop
      call pyroctx_resume()
      call pyroctx_pop()

      !$omp parallel do num_threads(4) private(padded)
      do i = 0, 3999
        write (padded, "(a, i0)") "part ", mod(i, 4)
        call pyroctx_push(padded); call pyroctx_count("one", 1); call pyroctx_pop()
      end do
    end subroutine
"""


def test_names_amounts_and_threads(job):
    include = job.cli("c-flags", "include-dir").stdout.strip()
    strict = ["-fPIC", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    job.command("cc", "-std=c99", *strict, "-c", f"{include}/pyroctx_fortran.c")
    # With no -fopenmp, as a library's own copy may be. The checks would then trip on threads.
    job.command("gfortran", "-std=f2008", "-fcheck=all", *strict, "-c", f"{include}/pyroctx.F90")
    objects = [job.write("work.f90", LIBRARY), "pyroctx.o", "pyroctx_fortran.o"]
    job.command("gfortran", "-shared", "-fPIC", "-fopenmp", *objects, "-o", "work.so")

    job.run("import ctypes; ctypes.CDLL('./work.so').work()")
    source = "import ctypes, pyroctx\nwith pyroctx.region('py'): ctypes.CDLL('./work.so').work()"
    assert "mark 'mark'" in job.run(source, tools="timer,logger").stderr
    rows = job.rows()
    parts = {f"part {i}": 750 for i in range(4)} | {f"py/part {i}": 250 for i in range(4)}
    once = ["py", "py/ two words", "py/ two words/two", "range"]
    once += ["py/" + "x" * size for size in (255, 256, 257)]
    assert {path: row["calls"] for path, row in rows.items()} == dict.fromkeys(once, 1) | parts
    assert {path: rows[path]["count.one"] for path in parts} == parts
    assert [rows["py/ two words"][f"count.{name}"] for name in "nx"] == [2**40 + 7, 0.875]
    assert job.report()["metadata"]["key"] == " two words"
