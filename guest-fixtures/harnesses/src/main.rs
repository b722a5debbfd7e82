//! The program under test.

fn main() {
    println!("{}", harnesses::count_in_threads(2000));
}
