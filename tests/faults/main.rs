//! Kills, crowds and short supplies.

mod crowds;
mod kills;
