"""The fixtures hold what other tests count on, and the judges notice a wrong profile."""
from lib import bolt, fixtures, harness


class Judges(harness.TestCase):
    def test_the_c_program_runs_its_cold_parts_and_both_functions_of_one_name(self):
        program = fixtures.machine()
        functions = bolt.Fdata(program.answer(program.exact)).functions()
        self.assertLessEqual({"step/1", "step/2", "step.cold/1", "step.cold/2", "fibonacci"}, functions)

    def test_the_cpp_program_throws(self):
        program = fixtures.shapes()
        self.assertIn("__cxa_throw@PLT", bolt.Fdata(program.answer(program.exact)).functions())

    def test_a_bolted_program_runs_and_its_profile_is_translated(self):
        program = fixtures.machine()
        bolted = program.bolted()
        self.assertEqual(bolted.run(), program.run())
        self.assertEqual(bolt.Fdata(bolted.answer(bolted.sampled)).headers, ["boltedcollection"])

    def test_an_impossible_edge_makes_its_function_stale(self):
        program = fixtures.machine()
        fdata = program.answer(program.exact)
        self.assertEqual(bolt.llvm_bolt(program.elf, fdata).stale, 0)
        self.assertEqual(bolt.llvm_bolt(program.elf, fdata + b"1 fibonacci 1 1 fibonacci 3 0 9\n").stale, 1)


if __name__ == "__main__":
    harness.main()
