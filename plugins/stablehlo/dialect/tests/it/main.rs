mod attributes;
mod documentation;
