mod flags;
mod output;
