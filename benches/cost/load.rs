//! The parts that the benchmark plays inside a fixture.

use std::fs;
use std::process::Command;

use anyhow::ensure;

const PER_FOLDER: usize = 50;

/// False if `words` name no part.
pub fn play(words: &[String]) -> anyhow::Result<bool> {
    match words {
        [part, folder, count] if part == "fill" => fill(folder, count.parse()?)?,
        [part, folder, count] if part == "overwrite" => {
            (0..count.parse()?).try_for_each(|number| fs::write(file(folder, number), text(number + 1)))?;
        }
        [part, count] if part == "spawn" => {
            for _ in 0..count.parse::<usize>()? {
                ensure!(Command::new("/bin/true").status()?.success());
            }
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn file(folder: &str, number: usize) -> String {
    format!("{folder}/{}/{number}.txt", number / PER_FOLDER)
}

/// About 1 kB, and different for each file.
fn text(number: usize) -> String {
    format!("line of file {number:>11}\n").repeat(40)
}

fn fill(folder: &str, count: usize) -> anyhow::Result<()> {
    for number in 0..count {
        if number % PER_FOLDER == 0 {
            fs::create_dir_all(format!("{folder}/{}", number / PER_FOLDER))?;
        }
        fs::write(file(folder, number), text(number))?;
    }
    Ok(())
}
