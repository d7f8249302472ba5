//! Turns a tree into a type, forgiving what is unambiguous and naming the key of what is not.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde::forward_to_deserialize_any;

use super::error::KeyError;
use super::tree::{Content, Node};

/// Above this, a float no longer holds every whole number.
const MAX_EXACT_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn read<T: DeserializeOwned>(node: &Node) -> Result<T, KeyError> {
    T::deserialize(node)
}

impl Node {
    fn mismatch(&self, expected: &str) -> KeyError {
        let found = match &self.content {
            Content::Null => Unexpected::Unit,
            Content::Boolean(value) => Unexpected::Bool(*value),
            Content::Number(number, _) => {
                return KeyError::new(format!("expected {expected}, found {number}"));
            }
            Content::Text(text) => Unexpected::Str(text),
            Content::List(_) => Unexpected::Seq,
            Content::Table(_) => Unexpected::Map,
        };
        KeyError::invalid_type(found, &expected)
    }

    fn as_float(&self) -> Option<f64> {
        match &self.content {
            Content::Number(number, _) => number.as_f64(),
            Content::Text(text) => text.trim().parse().ok().filter(|value: &f64| value.is_finite()),
            _ => None,
        }
    }

    fn as_whole(&self) -> Option<i128> {
        match &self.content {
            Content::Number(number, _) => number.as_i128().or_else(|| {
                let float = number.as_f64()?;
                (float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT).then_some(float as i128)
            }),
            Content::Text(text) => text.trim().parse().ok(),
            _ => None,
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
            let whole = self.as_whole().ok_or_else(|| self.mismatch("a whole number"))?;
            visitor.$visit(<$type>::try_from(whole).map_err(|_| {
                self.mismatch(&format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX))
            })?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = KeyError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        match &self.content {
            Content::Null => visitor.visit_unit(),
            Content::Boolean(value) => visitor.visit_bool(*value),
            Content::Number(number, _) => match (number.as_u64(), number.as_i64()) {
                (Some(value), _) => visitor.visit_u64(value),
                (_, Some(value)) => visitor.visit_i64(value),
                _ => self.deserialize_f64(visitor),
            },
            Content::Text(text) => visitor.visit_str(text),
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Table(_) => self.deserialize_map(visitor),
        }
    }

    whole_numbers! {
        deserialize_u8 visit_u8 u8;
        deserialize_u16 visit_u16 u16;
        deserialize_u32 visit_u32 u32;
        deserialize_u64 visit_u64 u64;
        deserialize_i32 visit_i32 i32;
        deserialize_i64 visit_i64 i64;
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_f64(self.as_float().ok_or_else(|| self.mismatch("a number"))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let value = self.as_text().and_then(|text| text.parse().ok());
        visitor.visit_bool(value.ok_or_else(|| self.mismatch("true or false"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_str(self.as_text().ok_or_else(|| self.mismatch("text in quotes"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        match self.content {
            Content::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let Content::List(items) = &self.content else {
            return Err(self.mismatch("a list in square brackets"));
        };
        let mut rest = Items(items.iter().enumerate());
        let value = visitor.visit_seq(&mut rest)?;
        match rest.0.next() {
            Some((wanted, _)) => {
                Err(KeyError::new(format!("expected {wanted} items, found {}", items.len())))
            }
            None => Ok(value),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        match &self.content {
            Content::Table(entries) => visitor.visit_map(Entries(entries)),
            _ => Err(self.mismatch("a table")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        match &self.content {
            Content::Text(word) => visitor.visit_enum(StrDeserializer::new(word)),
            Content::Table(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries(entries)))
            }
            _ => Err(self.mismatch(&format!("one of {}", words.join(", ")))),
        }
    }

    forward_to_deserialize_any! {
        i8 i16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = KeyError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, KeyError> {
        let read =
            |(index, item)| seed.deserialize(item).map_err(|it: KeyError| it.under(&format!("[{index}]")));
        self.0.next().map(read).transpose()
    }
}

/// The entries whose values have not been read yet.
struct Entries<'a>(&'a [(String, Node)]);

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = KeyError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, KeyError> {
        let Some((key, _)) = self.0.first() else { return Ok(None) };
        seed.deserialize(StrDeserializer::<KeyError>::new(key)).map(Some).map_err(|error| error.under(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, KeyError> {
        let (key, value) = self.0.split_off_first().ok_or_else(|| KeyError::new("a value is missing"))?;
        seed.deserialize(value).map_err(|error| error.under(key))
    }
}
