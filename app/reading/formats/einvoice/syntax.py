"""Where UBL and CII keep each business term (EN 16931-3-2 and 3-3), as XPath without namespaces.

Of several paths for a term, the first that finds anything counts.
"""

from typing import Literal, NamedTuple

from app.reading.business_terms import LINES, VAT_BREAKDOWN

Paths = dict[str, tuple[str, ...]]


class Syntax(NamedTuple):
    name: Literal["UBL", "CII"]
    terms: Paths
    groups: dict[str, tuple[str, Paths]]
    """For each group, the path of its rows, and the paths within a row."""


def _under(parent: str, paths: dict[str, str]) -> Paths:
    """Alternatives are separated by a comma and a space."""
    return {term: tuple(parent + one for one in path.split(", ")) for term, path in paths.items()}


def _party(parent: str, paths: dict[str, str], *terms: str) -> Paths:
    return _under(parent, dict(zip(terms, paths.values(), strict=True)))


_SELLER = "BT-27", "BT-31", "BT-35", "BT-37", "BT-38", "BT-40"
_BUYER = "BT-44", "BT-48", "BT-50", "BT-52", "BT-53", "BT-55"

_UBL_PARTY = {
    "name": "PartyLegalEntity/RegistrationName, PartyName/Name",
    "vat": "PartyTaxScheme[TaxScheme/ID = 'VAT']/CompanyID",
    "street": "PostalAddress/StreetName",
    "city": "PostalAddress/CityName",
    "post code": "PostalAddress/PostalZone",
    "country": "PostalAddress/Country/IdentificationCode",
}
# An amount of VAT is told from its copy in the accounting currency only by its currency.
_IS_FOREIGN = "@currencyID != $currency"
_UBL_TAX = f"TaxTotal/TaxAmount[not({_IS_FOREIGN})]"
UBL = Syntax(
    "UBL",
    {
        **_under(
            "",
            {
                "BT-1": "ID",
                "BT-2": "IssueDate",
                "BT-3": "InvoiceTypeCode, CreditNoteTypeCode",
                "BT-5": "DocumentCurrencyCode, LegalMonetaryTotal/PayableAmount/@currencyID",
                "BT-6": "TaxCurrencyCode",
                "BT-9": "DueDate, PaymentMeans/PaymentDueDate, PaymentTerms/PaymentDueDate",
                "BT-10": "BuyerReference",
                "BT-12": "ContractDocumentReference/ID",
                # The element is required beside a seller's order number, and then holds `NA`.
                "BT-13": "OrderReference/ID[. != 'NA']",
                "BT-20": "PaymentTerms/Note",
                "BT-22": "Note",
                "BT-25": "BillingReference/InvoiceDocumentReference/ID",
                "BT-30": "AccountingSupplierParty/Party/PartyLegalEntity/CompanyID",
                "BT-46": "AccountingCustomerParty/Party/PartyIdentification/ID",
                "BT-59": "PayeeParty/PartyName/Name",
                "BT-72": "Delivery/ActualDeliveryDate",
                "BT-73": "InvoicePeriod/StartDate",
                "BT-74": "InvoicePeriod/EndDate",
                "BT-83": "PaymentMeans/PaymentID",
                "BT-84": "PaymentMeans/PayeeFinancialAccount/ID",
                "BT-86": "PaymentMeans/PayeeFinancialAccount/FinancialInstitutionBranch//ID",
                "BT-91": "PaymentMeans/PaymentMandate/PayerFinancialAccount/ID",
                "BT-110": _UBL_TAX,
                "BT-111": f"TaxTotal/TaxAmount[{_IS_FOREIGN}]",
            },
        ),
        **_party("AccountingSupplierParty/Party/", _UBL_PARTY, *_SELLER),
        **_party("AccountingCustomerParty/Party/", _UBL_PARTY, *_BUYER),
        **_under(
            "LegalMonetaryTotal/",
            {
                "BT-106": "LineExtensionAmount",
                "BT-107": "AllowanceTotalAmount",
                "BT-108": "ChargeTotalAmount",
                "BT-109": "TaxExclusiveAmount",
                # Outside EN 16931, UBL requires only the amount that is payable.
                "BT-112": "TaxInclusiveAmount, PayableAmount[not(../PrepaidAmount != 0)]",
                "BT-113": "PrepaidAmount",
                "BT-114": "PayableRoundingAmount",
                "BT-115": "PayableAmount",
            },
        ),
    },
    {
        LINES: (
            "InvoiceLine | CreditNoteLine",
            _under(
                "",
                {
                    "BT-126": "ID",
                    "BT-129": "InvoicedQuantity, CreditedQuantity",
                    "BT-130": "InvoicedQuantity/@unitCode, CreditedQuantity/@unitCode",
                    "BT-131": "LineExtensionAmount",
                    "BT-146": "Price/PriceAmount",
                    "BT-149": "Price/BaseQuantity",
                    "BT-152": "Item/ClassifiedTaxCategory/Percent",
                    "BT-153": "Item/Name, Item/Description",
                    "BT-154": "Item/Description",
                    "BT-155": "Item/SellersItemIdentification/ID",
                },
            ),
        ),
        VAT_BREAKDOWN: (
            f"{_UBL_TAX}/../TaxSubtotal",
            _under(
                "",
                {
                    "BT-116": "TaxableAmount",
                    "BT-117": "TaxAmount",
                    "BT-118": "TaxCategory/ID",
                    "BT-119": "TaxCategory/Percent, Percent",
                },
            ),
        ),
    },
)

# ZUGFeRD 1 is an earlier CII, with the same structure under other names.
ZUGFERD_1_NAMES = {
    "HeaderExchangedDocument": "ExchangedDocument",
    "SpecifiedSupplyChainTradeTransaction": "SupplyChainTradeTransaction",
    "ApplicablePercent": "RateApplicablePercent",
    **{
        f"{kind}SupplyChainTrade{part}": f"{kind}{level}Trade{part}"
        for kind, level in (("Applicable", "Header"), ("Specified", "Line"))
        for part in ("Agreement", "Delivery", "Settlement")
    },
}
_CII_PARTY = {
    "name": "Name",
    "vat": "SpecifiedTaxRegistration/ID[@schemeID = 'VA']",
    "street": "PostalTradeAddress/LineOne",
    "city": "PostalTradeAddress/CityName",
    "post code": "PostalTradeAddress/PostcodeCode",
    "country": "PostalTradeAddress/CountryID",
}
_HEADER = "SupplyChainTradeTransaction/ApplicableHeaderTrade"
_SUMS = "*[contains(name(),'MonetarySummation')]/"
_MEANS = "SpecifiedTradeSettlementPaymentMeans/"
CII = Syntax(
    "CII",
    {
        **_under(
            "ExchangedDocument/",
            {
                "BT-1": "ID",
                "BT-2": "IssueDateTime/*",
                "BT-3": "TypeCode",
                "BT-22": "IncludedNote/Content",
            },
        ),
        **_under(
            f"{_HEADER}Agreement/",
            {
                "BT-10": "BuyerReference",
                "BT-12": "ContractReferencedDocument/*[self::IssuerAssignedID or self::ID]",
                "BT-13": "BuyerOrderReferencedDocument/*[self::IssuerAssignedID or self::ID]",
                "BT-30": "SellerTradeParty/SpecifiedLegalOrganization/ID",
                "BT-46": "BuyerTradeParty/ID, BuyerTradeParty/GlobalID",
            },
        ),
        **_party(f"{_HEADER}Agreement/SellerTradeParty/", _CII_PARTY, *_SELLER),
        **_party(f"{_HEADER}Agreement/BuyerTradeParty/", _CII_PARTY, *_BUYER),
        "BT-72": (f"{_HEADER}Delivery/ActualDeliverySupplyChainEvent/OccurrenceDateTime/*",),
        **_under(
            f"{_HEADER}Settlement/",
            {
                "BT-5": "InvoiceCurrencyCode",
                "BT-6": "TaxCurrencyCode",
                "BT-9": "SpecifiedTradePaymentTerms/DueDateDateTime/*",
                "BT-20": "SpecifiedTradePaymentTerms/Description",
                "BT-25": "InvoiceReferencedDocument/IssuerAssignedID",
                "BT-59": "PayeeTradeParty/Name",
                "BT-73": "BillingSpecifiedPeriod/StartDateTime/*",
                "BT-74": "BillingSpecifiedPeriod/EndDateTime/*",
                "BT-83": "PaymentReference",
                "BT-84": f"{_MEANS}PayeePartyCreditorFinancialAccount/IBANID, "
                f"{_MEANS}PayeePartyCreditorFinancialAccount/ProprietaryID",
                "BT-86": f"{_MEANS}PayeeSpecifiedCreditorFinancialInstitution/BICID",
                "BT-91": f"{_MEANS}PayerPartyDebtorFinancialAccount/IBANID",
            },
        ),
        **_under(
            f"{_HEADER}Settlement/{_SUMS}",
            {
                "BT-106": "LineTotalAmount",
                "BT-107": "AllowanceTotalAmount",
                "BT-108": "ChargeTotalAmount",
                "BT-109": f"TaxBasisTotalAmount[not({_IS_FOREIGN})]",
                "BT-110": f"TaxTotalAmount[not({_IS_FOREIGN})]",
                "BT-111": f"TaxTotalAmount[{_IS_FOREIGN}]",
                "BT-112": f"GrandTotalAmount[not({_IS_FOREIGN})]",
                "BT-113": "TotalPrepaidAmount",
                "BT-114": "RoundingAmount",
                "BT-115": "DuePayableAmount",
            },
        ),
    },
    {
        LINES: (
            # The extended profile has lines that only group others, or inform, and are not summed.
            "SupplyChainTradeTransaction/IncludedSupplyChainTradeLineItem[SpecifiedTradeProduct]"
            "[not(*/LineStatusReasonCode[. = 'GROUP' or . = 'INFORMATION'])]",
            _under(
                "",
                {
                    "BT-126": "AssociatedDocumentLineDocument/LineID",
                    "BT-129": "SpecifiedLineTradeDelivery/BilledQuantity",
                    "BT-130": "SpecifiedLineTradeDelivery/BilledQuantity/@unitCode",
                    "BT-131": f"SpecifiedLineTradeSettlement/{_SUMS}LineTotalAmount",
                    "BT-146": "SpecifiedLineTradeAgreement/NetPriceProductTradePrice/ChargeAmount",
                    "BT-149": "SpecifiedLineTradeAgreement/NetPriceProductTradePrice/BasisQuantity",
                    "BT-152": "*/ApplicableTradeTax/RateApplicablePercent",
                    "BT-153": "SpecifiedTradeProduct/Name",
                    "BT-154": "SpecifiedTradeProduct/Description",
                    "BT-155": "SpecifiedTradeProduct/SellerAssignedID",
                },
            ),
        ),
        VAT_BREAKDOWN: (
            f"{_HEADER}Settlement/ApplicableTradeTax",
            _under(
                "",
                {
                    "BT-116": "BasisAmount",
                    "BT-117": "CalculatedAmount",
                    "BT-118": "CategoryCode",
                    "BT-119": "RateApplicablePercent",
                },
            ),
        ),
    },
)

ROOTS = {
    "{urn:oasis:names:specification:ubl:schema:xsd:Invoice-2}Invoice": UBL,
    "{urn:oasis:names:specification:ubl:schema:xsd:CreditNote-2}CreditNote": UBL,
    "{urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100}CrossIndustryInvoice": CII,
    "{urn:ferd:CrossIndustryDocument:invoice:1p0}CrossIndustryDocument": CII,
}
